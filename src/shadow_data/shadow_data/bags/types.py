"""Message types, and their serialization without ROS."""

import struct
import threading
from functools import cache
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from shadow_core.files import install_prefixes
from shadow_data.bags.storage import BagError, Data, Topic

IMAGE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
JOINT_STATE = "sensor_msgs/msg/JointState"
POSE_STAMPED = "geometry_msgs/msg/PoseStamped"
TRANSFORMS = "tf2_msgs/msg/TFMessage"
STRING = "std_msgs/msg/String"
BOOL = "std_msgs/msg/Bool"
TOOL_COMMAND = "shadow_interfaces/msg/ToolCommand"

_building = threading.Lock()


@cache
def typestore(encoding: str = "cdr") -> Typestore:
    """The types that Shadow reads have one layout in every ROS 2 distribution, and one in ROS 1."""
    store = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_JAZZY)
    ours = {f.stem: f for prefix in install_prefixes()[::-1] for f in prefix.glob("share/shadow_interfaces/msg/*.msg")}
    for name, file in ours.items():
        store.register(get_types_from_msg(file.read_text(), f"shadow_interfaces/msg/{name}"))
    if encoding == "ros1":
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
    return store


@cache
def _decoder(kind: str, encoding: str) -> Any:
    with _building:
        store = typestore(encoding)
        store.get_msgdef(kind)
    return store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr


def decode(topic: Topic, data: Data) -> Any:
    if topic.encoding not in ("cdr", "ros1"):
        raise BagError(f"{topic.name} is serialized as '{topic.encoding}'; Shadow reads cdr and ros1.")
    try:
        return _decoder(topic.type, topic.encoding)(data, topic.type)
    except (SerdeError, struct.error, ValueError, AssertionError, IndexError):
        raise BagError(f"A message on {topic.name} is not a valid {topic.type}.") from None


def encode(message: Any) -> bytes:
    return bytes(typestore().serialize_cdr(message, message.__msgtype__))


def make(kind: str, *fields: Any, **named: Any) -> Any:
    return typestore().types[kind](*fields, **named)


def make_header(stamp: int, frame: str) -> Any:
    return make("std_msgs/msg/Header", make("builtin_interfaces/msg/Time", *divmod(stamp, 10**9)), frame)


def header_stamp(data: Data, encoding: str = "cdr") -> int:
    """The stamp of a serialized message that starts with a header, in nanoseconds."""
    if len(data) < 12:
        raise BagError(f"A message of {len(data)} bytes is too short to have a header.")
    # Four bytes come first: ROS 1's sequence number, or CDR's byte order.
    seconds, nanoseconds = struct.unpack_from("<iI" if encoding == "ros1" or data[1] & 1 else ">iI", data, 4)
    return seconds * 10**9 + nanoseconds
