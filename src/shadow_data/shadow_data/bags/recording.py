"""One pass over a bag, which keeps the small messages and only notes where each image is."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from shadow_core.errors import unknown
from shadow_data.bags import types
from shadow_data.bags.bag import BagReader
from shadow_data.bags.images import ImageFormat, read_format
from shadow_data.bags.joint_states import JointStateLog
from shadow_data.bags.storage import BagError, Data, Topic

_ALWAYS_KEPT = (types.TOOL_COMMAND, types.BOOL)
_INFOS_KEPT = 10


@dataclass
class ImageStream:
    topic: Topic
    format: ImageFormat  # of the first image
    stamps: list[int] = field(default_factory=list)
    received: list[int] = field(default_factory=list)
    places: list[Any] = field(default_factory=list)  # for `BagReader.fetch`


@dataclass
class Messages:
    topic: Topic
    received: list[int] = field(default_factory=list)
    data: list[bytes] = field(default_factory=list)

    def decoded(self) -> Iterator[Any]:
        return (types.decode(self.topic, data) for data in self.data)

    def last(self) -> Any:
        return types.decode(self.topic, self.data[-1])


class Recording:
    """`wanted` names further topics to keep. `check` sees each topic's image format, and may raise to end the pass."""

    def __init__(
        self,
        reader: BagReader,
        wanted: Collection[str] = (),
        check: Callable[[Topic, ImageFormat], None] = lambda topic, image: None,
    ) -> None:
        self.reader, self._wanted, self._check = reader, wanted, check
        self.images: dict[str, ImageStream] = {}
        self.joints: dict[str, JointStateLog] = {}
        self.messages: dict[str, Messages] = {}
        self.counts: Counter[str] = Counter()
        keepers: dict[Topic, Callable[[int, Data, Any], None]] = {}
        first, last = 2**64, 0
        for topic, received, data, place in reader.records():
            if topic not in keepers:
                keepers[topic] = self._keeper(topic, data)
            keepers[topic](received, data, place)
            self.counts[topic.name] += 1
            if received < first:
                first = received
            if received > last:
                last = received
        self.start, self.end = min(first, last), last  # receive times
        self.topics = {topic.name: topic for topic in reader.topics}

    def describe_topics(self) -> str:
        listed = (f"{name} ({topic.type.replace('/msg/', '/')})" for name, topic in sorted(self.topics.items()))
        return ", ".join(listed) or "no topic at all"

    def of_type(self, kind: str) -> list[Messages]:
        return [messages for messages in self.messages.values() if messages.topic.type == kind]

    def find(self, name: str, among: Iterable[str], what: str) -> str:
        """The topic that a user means by `name`, which may lack the namespace."""
        among = sorted(among)
        if len(found := matching(name, among)) > 1:
            raise BagError(f"'{name}' could be {' or '.join(found)}. Give the whole name.")
        if not found and not among:
            raise BagError(f"It has no {what} '{name}'. It has {self.describe_topics()}.")
        if not found:
            raise BagError(unknown(what, name, among))
        return found[0]

    def _keeper(self, topic: Topic, first: Data) -> Callable[[int, Data, Any], None]:
        name = topic.name
        if topic.type in (types.IMAGE, types.COMPRESSED_IMAGE):
            stream = self.images.setdefault(name, ImageStream(topic, read_format(topic, first)))
            self._check(topic, stream.format)
            return partial(_note_image, stream)
        if topic.type == types.JOINT_STATE:
            log = self.joints.setdefault(name, JointStateLog(topic))
            return lambda received, data, _: log.add(received, data)
        static = topic.type == types.TRANSFORMS and name.endswith("tf_static")
        if static or topic.type in _ALWAYS_KEPT or any(matching(wanted, [name]) for wanted in self._wanted):
            return partial(_keep, self.messages.setdefault(name, Messages(topic)), -1)
        if topic.type in (types.CAMERA_INFO, types.STRING):
            return partial(_keep, self.messages.setdefault(name, Messages(topic)), _INFOS_KEPT)
        return lambda *_: None


def matching(name: str, topics: Collection[str]) -> list[str]:
    """The topic of that name, or else those that have it inside a namespace."""
    whole = "/" + name.strip("/")
    return [whole] if whole in topics else [topic for topic in topics if topic.endswith(whole)]


def _note_image(stream: ImageStream, received: int, data: Data, place: Any) -> None:
    stream.stamps.append(types.header_stamp(data, stream.topic.encoding))
    stream.received.append(received)
    stream.places.append(place)


def _keep(messages: Messages, limit: int, received: int, data: Data, _: Any) -> None:
    if len(messages.data) != limit:
        messages.received.append(received)
        messages.data.append(bytes(data))
