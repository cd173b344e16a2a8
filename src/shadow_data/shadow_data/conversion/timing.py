"""Streams in time: which clock they follow, whether they share it, and which sample is nearest."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shadow_data.bags.joint_states import Stamps
from shadow_data.bags.storage import BagError

SECOND = 10**9
MAX_SKEW = 0.5  # seconds; no camera is this late, so beyond it the clocks differ
Indices = NDArray[np.intp]
_REMEDY = "Use the times at which the recorder received the messages, with --clock receive."


@dataclass(frozen=True, eq=False)
class Timeline:
    """A topic's messages in order of time, without repeats."""

    topic: str
    stamps: Stamps
    received: Stamps
    rows: Indices  # of each in the order given

    @classmethod
    def of(cls, topic: str, stamps: ArrayLike, received: ArrayLike, clock: str, *, repeats: bool = False) -> "Timeline":
        arrivals = np.asarray(received, np.int64)
        times = arrivals if clock == "receive" else np.asarray(stamps, np.int64)
        if len(times) > 2 and times.min() == times.max() and np.ptp(arrivals) and not repeats:
            raise BagError(f"Every message on {topic} has the same stamp, {times[0] / SECOND:.0f}. {_REMEDY}")
        by_arrival = times[np.argsort(arrivals, kind="stable")]
        steps = np.diff(by_arrival[by_arrival > 0])
        if len(steps) and steps.min() < -SECOND:
            raise BagError(f"The stamps on {topic} jump back by {-steps.min() / SECOND:.1f} s. {_REMEDY}")
        rows = np.argsort(times, kind="stable") if repeats else np.unique(times, return_index=True)[1]
        return cls(topic, times[rows], arrivals[rows], rows)

    @property
    def period(self) -> float:
        """The usual nanoseconds between two messages."""
        return float(np.median(np.diff(self.stamps))) if len(self.stamps) > 1 else 0.0

    def stamp_on_arrival(self, received: Stamps) -> Stamps:
        """What this topic's clock showed at those receive times."""
        order = np.argsort(self.received, kind="stable")
        arrivals = self.received[order]
        return received + (self.stamps[order] - arrivals)[nearest(arrivals, received)]

    def skew_to(self, other: "Timeline") -> float:
        """Seconds by which its stamps are ahead of those of `other` that arrive with them. Refuses two clocks."""
        skew = float(np.median(self.stamps - other.stamp_on_arrival(self.received))) / SECOND
        if abs(skew) > MAX_SKEW:
            raise BagError(
                f"The stamps on {self.topic} are {abs(skew):.1f} s {'ahead of' if skew > 0 else 'behind'} those on"
                f" {other.topic}: they come from two clocks. {_REMEDY}"
            )
        return skew


def nearest(stamps: Stamps, times: Stamps) -> Indices:
    """For each of `times`, the index of the nearest of the sorted `stamps`."""
    after = np.searchsorted(stamps, times).clip(0, len(stamps) - 1)
    before = (after - 1).clip(0)
    return np.where(times - stamps[before] <= stamps[after] - times, before, after)


def latest(stamps: Stamps, times: Stamps) -> Indices:
    """For each of `times`, the index of the last stamp at or before it; -1 where there is none."""
    return np.searchsorted(stamps, times, side="right") - 1
