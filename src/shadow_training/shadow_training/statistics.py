"""What success counts can and cannot show."""

import math
from collections.abc import Sequence

from scipy.stats import binomtest, norm

from shadow_data.results import Result

ALPHA = 0.05


def wilson_interval(row: Result) -> tuple[float, float]:
    """The 95 % interval of a row's success rate."""
    return tuple(binomtest(row.successes, row.episodes).proportion_ci(method="wilson")) if row.episodes else (0, 1)


def z_test(first: Result, second: Result) -> float:
    """The two-sided p-value of the pooled two-proportion z-test, as in the paper."""
    if not (first.episodes and second.episodes):
        return 1.0
    pooled = (first.successes + second.successes) / (first.episodes + second.episodes)
    variance = pooled * (1 - pooled) * (1 / first.episodes + 1 / second.episodes)
    return float(2 * norm.sf(abs(first.rate - second.rate) / math.sqrt(variance))) if variance else 1.0


def shadow_beside(row: Result, rows: Sequence[Result]) -> Result | None:
    """The Shadow row that a baseline's row is tested against: the weakest, where several had its conditions."""
    same = ("simulator", "task", "source", "robot", "camera_noise", "variant")
    peers = [
        other
        for other in rows
        if other.method == "shadow" != row.method
        and all(getattr(other, key) == getattr(row, key) for key in same)
        and (row.training_seed is None or other.training_seed in (None, row.training_seed))  # a graph's rows have none
    ]
    return min(peers, key=lambda other: other.rate, default=None)
