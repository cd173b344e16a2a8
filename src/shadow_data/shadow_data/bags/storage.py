"""What the three kinds of bag file have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from shadow_core.errors import ShadowError

MAX_BLOCK_BYTES = 512 * 2**20  # a chunk or a message; a longer one is a damaged length
Data = bytes | memoryview


class BagError(ShadowError):
    """A bag cannot be read, or does not hold what a demonstration needs."""


class Topic(NamedTuple):
    name: str
    type: str  # as ROS 2 spells it: sensor_msgs/msg/Image
    encoding: str = "cdr"  # or ros1


# The topic, the receive time in nanoseconds, the serialized message, and its place for `Storage.fetch`.
Record = tuple[Topic, int, Data, Any]


class Storage(ABC):
    """One file of a bag. It is read from the front and needs no index, so a file that was cut short reads too."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.topics: dict[int, Topic] = {}  # those met so far
        self.damage: str | None = None  # set by `records`

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Every message that is whole, in the order of the file."""

    @abstractmethod
    def fetch(self, place: Any) -> Data:
        """One message again. Any thread may call it."""

    @abstractmethod
    def span(self) -> tuple[int, int] | None:
        """The first and the last receive time, without reading what lies between."""

    @abstractmethod
    def close(self) -> None: ...
