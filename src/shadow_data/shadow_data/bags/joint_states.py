"""`JointState` messages as arrays.

An arm sends up to a thousand a second, all laid out alike. So one is parsed, and the rest are read as a matrix.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shadow_core.poses import Floats
from shadow_data.bags.storage import BagError, Data, Topic

Stamps = NDArray[np.int64]  # nanoseconds
_BATCH = 4096


@dataclass(frozen=True, eq=False)
class JointReadings:
    """The messages of a topic that name the same joints in the same order."""

    names: tuple[str, ...]
    stamps: Stamps
    received: Stamps
    positions: Floats  # (messages, names)


class JointStateLog:
    def __init__(self, topic: Topic) -> None:
        self.topic = topic
        self._waiting: dict[int, tuple[list[int], list[bytes]]] = defaultdict(lambda: ([], []))  # by length
        # The stamps, receive times and positions, by names. A bytearray grows in place, where arrays would be copied.
        self._parsed: dict[tuple[str, ...], list[bytearray]] = defaultdict(lambda: [bytearray() for _ in range(3)])

    def add(self, received: int, data: Data) -> None:
        times, messages = self._waiting[len(data)]
        times.append(received)
        messages.append(bytes(data))
        if len(times) == _BATCH:
            self._parse(*self._waiting.pop(len(data)))

    def readings(self) -> list[JointReadings]:
        """Once every message has been added."""
        while self._waiting:
            self._parse(*self._waiting.popitem()[1])
        return [
            JointReadings(
                names,
                np.frombuffer(stamps, np.int64),
                np.frombuffer(received, np.int64),
                np.frombuffer(positions).reshape(-1, len(names)),
            )
            for names, (stamps, received, positions) in self._parsed.items()
        ]

    def _parse(self, times: list[int], messages: list[bytes]) -> None:
        rows = np.frombuffer(b"".join(messages), np.uint8).reshape(len(times), len(messages[0]))
        received = np.array(times, np.int64)
        while len(rows):
            try:
                order, names, telling, positions = _layout(rows[0].tobytes(), self.topic.encoding == "ros1")
            except (struct.error, ValueError, IndexError):
                raise BagError(f"A message on {self.topic.name} is not a valid {self.topic.type}.") from None
            alike = (rows[:, telling] == rows[0, telling]).all(axis=1)
            seconds, nanoseconds = rows[alike, 4:12].view(f"{order}i4").astype(np.int64).T
            values = rows[alike, positions].view(f"{order}f8").astype(float)
            if count := min(len(names), values.shape[1]):  # a message may carry efforts alone
                new = (seconds * 10**9 + nanoseconds, received[alike], values[:, :count])
                for column, array in zip(self._parsed[names[:count]], new, strict=True):
                    column += array.tobytes()
            rows, received = rows[~alike], received[~alike]


def _layout(data: bytes, ros1: bool) -> tuple[str, tuple[str, ...], list[int], slice]:
    """The byte order, the names, the bytes that all messages of this layout share, and those of the positions.

    CDR pads a field to its alignment with bytes of any value, and counts from its four-byte header.
    """
    order, offset, telling = "<" if ros1 or data[1] & 1 else ">", 12, [] if ros1 else [1]

    def number() -> int:
        nonlocal offset
        offset += 0 if ros1 else -offset % 4
        telling.extend(range(offset, offset := offset + 4))
        return struct.unpack_from(f"{order}I", data, offset - 4)[0]

    def text() -> str:
        nonlocal offset
        length = number()
        (raw,) = struct.unpack_from(f"{length}s", data, offset)
        telling.extend(range(offset, offset := offset + length))
        return raw.decode().rstrip("\0")

    frame_length = number()
    offset += frame_length
    names = tuple(text() for _ in range(number()))
    count = number()
    start = offset + (0 if ros1 or not count else -(offset - 4) % 8)
    if start + 8 * count > len(data):
        raise ValueError
    return order, names, telling, slice(start, start + 8 * count)
