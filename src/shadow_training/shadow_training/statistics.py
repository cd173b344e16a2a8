"""What success counts can and cannot show."""

import math
from collections.abc import Sequence

from shadow_data.results import Result

ALPHA = 0.05
_Z = 1.959963984540054  # the normal quantile of 1 - ALPHA / 2


def wilson_interval(row: Result) -> tuple[float, float]:
    """The 95 % interval of a row's success rate."""
    centre, total = row.successes + _Z**2 / 2, row.episodes + _Z**2
    reach = _Z * math.sqrt(row.successes * (1 - row.rate) + _Z**2 / 4)
    return max(0.0, (centre - reach) / total), min(1.0, (centre + reach) / total)


def z_test(first: Result, second: Result) -> float:
    """The two-sided p-value of the pooled two-proportion z-test, as in the paper."""
    if not (first.episodes and second.episodes):
        return 1.0
    pooled = (first.successes + second.successes) / (first.episodes + second.episodes)
    variance = pooled * (1 - pooled) * (1 / first.episodes + 1 / second.episodes)
    return math.erfc(abs(first.rate - second.rate) / math.sqrt(2 * variance)) if variance else 1.0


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
