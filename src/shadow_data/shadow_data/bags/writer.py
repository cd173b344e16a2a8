"""Writes a rosbag2 folder with one zstd-compressed MCAP file."""

import fcntl
import json
import os
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

from mcap.writer import Writer

from shadow_core.files import write_text
from shadow_data.bags.types import typestore

_METADATA_VERSION = 8  # the last whose QoS is a string of numbers, which Humble reads too
_FOREVER = {"sec": 9223372036, "nsec": 854775807}
_LATCHED_QOS = json.dumps(
    [
        {"history": 1, "depth": 1, "reliability": 1, "durability": 1, "deadline": _FOREVER, "lifespan": _FOREVER}
        | {"liveliness": 1, "liveliness_lease_duration": _FOREVER, "avoid_ros_namespace_conventions": False}
    ]
)


@cache
def _definition(kind: str) -> tuple[bytes, str]:
    return typestore().generate_msgdef(kind, ros_version=2)[0].encode(), typestore().hash_rihs01(kind)


class BagWriter:
    """What was written before the last `flush` survives a kill, a full disk and a power cut."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._name = folder, f"{folder.name}_0.mcap"
        self._file = (folder / self._name).open("xb")
        fcntl.flock(self._file, fcntl.LOCK_EX)  # tells a conversion that the bag is not finished
        self._mcap = Writer(self._file, chunk_size=768 * 1024)  # one 640x480 frame a chunk
        self._mcap.start(profile="ros2")
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._topics: list[dict[str, str]] = []
        self.counts: Counter[str] = Counter()
        self._first, self._last = 2**63 - 1, 0

    @property
    def size(self) -> int:
        """Bytes so far."""
        return self._file.tell()

    def write(self, topic: str, kind: str, time: int, data: bytes, *, latched: bool = False) -> None:
        """`data` is CDR, and `time` is when it was received, in nanoseconds."""
        if topic not in self._channels:
            self._add_topic(topic, kind, _LATCHED_QOS if latched else "")
        self._mcap.add_message(self._channels[topic], time, data, time)
        self.counts[topic] += 1
        self._first, self._last = min(self._first, time), max(self._last, time)

    def flush(self) -> None:
        self._mcap.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._mcap.finish()
        self._file.flush()
        os.fsync(self._file.fileno())
        first = min(self._first, self._last)
        extent = {
            "starting_time": {"nanoseconds_since_epoch": first},
            "duration": {"nanoseconds": self._last - first},
            "message_count": self.counts.total(),
        }
        information = {
            "version": _METADATA_VERSION,
            "storage_identifier": "mcap",
            **extent,
            "topics_with_message_count": [
                {"topic_metadata": topic, "message_count": self.counts[topic["name"]]} for topic in self._topics
            ],
            "compression_format": "",  # MCAP compresses its own chunks
            "compression_mode": "",
            "relative_file_paths": [self._name],
            "files": [{"path": self._name, **extent}],
            "custom_data": {},
            "ros_distro": "jazzy",
        }
        # JSON is YAML, and is written a hundred times as fast.
        write_text(self.folder / "metadata.yaml", json.dumps({"rosbag2_bagfile_information": information}, indent=2))
        self._file.close()

    def abandon(self) -> None:
        """Lets go of the file as it is, which still converts."""
        with suppress(OSError):
            self._file.close()

    def _add_topic(self, topic: str, kind: str, qos: str) -> None:
        definition, digest = _definition(kind)
        if kind not in self._schemas:
            self._schemas[kind] = self._mcap.register_schema(kind, "ros2msg", definition)
        extras = {"offered_qos_profiles": qos, "topic_type_hash": digest}
        self._channels[topic] = self._mcap.register_channel(topic, "cdr", self._schemas[kind], extras)
        description = {"name": topic, "type": kind, "serialization_format": "cdr", "offered_qos_profiles": qos}
        self._topics.append(description | {"type_description_hash": digest})
