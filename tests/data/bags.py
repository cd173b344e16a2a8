"""One known episode, and the many ways in which labs write it. The bags come from the `rosbags` library's writers."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from rosbags import rosbag1, rosbag2

from shadow_core.cameras import Extrinsics, Intrinsics
from shadow_core.poses import Pose
from shadow_core.robot import load_robot
from shadow_data.bags import types
from shadow_data.conversion.options import Options
from shadow_data.convert import convert
from shadow_data.dataset import Dataset

ROBOT = "panda+franka_hand"
NAMES = [f"panda_joint{i}" for i in range(1, 8)] + ["panda_finger_joint1"]
EPOCH = 1_700_000_000 * 10**9
WIDTH, HEIGHT, FPS = 64, 48, 30
INTRINSICS = Intrinsics(width=WIDTH, height=HEIGHT, fx=50, fy=51, cx=31, cy=23, distortion=(0.1, 0, 0, 0, 0))
BASE_FROM_CAMERA = Pose.looking_at((1.3, 0.4, 0.7), (0.4, 0, 0.3))
EXTRINSICS = Extrinsics.from_pose(BASE_FROM_CAMERA, "panda_link0", "optical")
IMAGE_LATENCY = 0.04


@dataclass(frozen=True)
class Message:
    topic: str
    type: str
    received: float  # seconds
    stamp: float | None  # for a message with a header
    fields: dict
    frame: str = ""


@cache
def robot():
    return load_robot(ROBOT)


def steady(t):
    """Joints and the finger, in SI, at a time."""
    return np.append(robot().rest + 0.1 * t * np.array([1, 0.5, 0, 0.5, 0, -0.5, 1]), 0.04)


def picture(t):
    """Smooth, different in each channel, and different in each frame."""
    x, y = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))
    level = np.full_like(x, 40 + round(t * FPS) * 2 % 160)
    return np.dstack([level, 60 + 2 * x, 200 - 2 * y]).astype(np.uint8)


def depth_picture(t):
    return (picture(t)[..., 1].astype(np.uint16) * 10 + round(t * FPS)).astype(np.uint16)


def raw(pixels, encoding, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    height, width = pixels.shape[:2]
    layout = {"height": height, "width": width, "step": rows.shape[1], "is_bigendian": pixels.dtype.byteorder == ">"}
    return types.IMAGE, {"encoding": encoding, "data": rows.ravel(), **layout}


def compressed(pixels, suffix, label, header=b""):
    data = header + cv2.imencode(suffix, pixels)[1].tobytes()
    return types.COMPRESSED_IMAGE, {"format": label, "data": np.frombuffer(data, np.uint8)}


def images(seconds=2.0, topic="/cam/image_raw", form=lambda t: raw(picture(t), "rgb8"), frame="optical", fps=FPS):
    times = np.arange(round(seconds * fps)) / fps
    return [Message(topic, kind, t + IMAGE_LATENCY, t, fields, frame) for t in times for kind, fields in [form(t)]]


def info(topic="/cam/camera_info", frame="optical", lens=INTRINSICS):
    p = np.column_stack([lens.matrix * [[0.9], [0.9], [1]], np.zeros(3)]).ravel()
    fields = {"height": lens.height, "width": lens.width, "distortion_model": "plumb_bob"}
    matrices = {"d": np.array(lens.distortion), "k": lens.matrix.ravel(), "r": np.eye(3).ravel(), "p": p}
    roi = dict.fromkeys(("x_offset", "y_offset", "height", "width", "do_rectify"), 0)
    return [
        Message(topic, types.CAMERA_INFO, 0, 0, fields | matrices | {"binning_x": 0, "binning_y": 0, "roi": roi}, frame)
    ]


def joints(seconds=2.0, motion=steady, topic="/joint_states", which=range(8), prefix="", rate=100):
    none = {"velocity": np.zeros(0), "effort": np.zeros(0)}
    names = [prefix + NAMES[i] for i in which]
    return [
        Message(topic, types.JOINT_STATE, t + 0.001, t, {"name": names, "position": motion(t)[list(which)], **none})
        for t in np.arange(-0.053, seconds + 0.2, 1 / rate)
    ]


def transforms(*links):
    """Each link is (parent, child, parent_from_child)."""
    stamped = [
        {
            "header": (0, parent),
            "child_frame_id": child,
            "transform": {"translation": named("xyz", pose.translation), "rotation": named("xyzw", pose.quat_xyzw)},
        }
        for parent, child, pose in links
    ]
    return [Message("/tf_static", types.TRANSFORMS, -0.06, None, {"transforms": stamped})]


def poses(topic, times, pose_at, kind=types.POSE_STAMPED, **more):
    def fields(pose):
        return {"position": named("xyz", pose.translation), "orientation": named("xyzw", pose.quat_xyzw)}

    return [Message(topic, kind, t, t, {"pose": fields(pose_at(t)), **more}, "panda_link0") for t in times]


def named(letters, values):
    return dict(zip(letters, values, strict=True))


def static():
    return transforms(("panda_link0", "optical", BASE_FROM_CAMERA))


def episode(seconds=2.0, motion=steady, **parts):
    """All of an episode's messages. `parts` replace the usual `images`, `info`, `joints` and `static`, or add more."""
    usual = {"images": images(seconds), "info": info(), "joints": joints(seconds, motion), "static": static()}
    return [message for part in (usual | parts).values() for message in part]


def shifted(messages, stamps=0.0, received=0.0):
    return [
        replace(m, stamp=None if m.stamp is None else m.stamp + stamps, received=m.received + received)
        for m in messages
    ]


def nanoseconds(seconds):
    return EPOCH + round(seconds * 1e9)


def _build(store, kind, fields):
    """A message from nested dicts, with a header as (stamp, frame)."""
    if kind == "std_msgs/msg/Header":
        stamp = dict(zip(("sec", "nanosec"), divmod(nanoseconds(fields[0]), 10**9), strict=True))
        fields = {"seq": 0, "stamp": stamp, "frame_id": fields[1]}
    values = {}
    for name, (_, detail) in store.fielddefs[kind][1]:
        value = fields[name.lower()]
        if isinstance(value, dict | tuple):
            value = _build(store, detail, value)
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            value = [_build(store, detail[0][1], item) for item in value]
        values[name] = value
    return store.types[kind](**values)


def write(path, messages, storage="mcap", compression=None, *, little_endian=True):
    """`storage` is mcap, sqlite3 or ros1."""
    ros1 = storage == "ros1"
    store = types.typestore("ros1" if ros1 else "cdr")
    path.parent.mkdir(parents=True, exist_ok=True)
    if ros1:
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 40_000
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connect = cache(lambda topic, kind: writer.add_connection(topic, kind, typestore=store))
        for m in sorted(messages, key=lambda m: m.received):
            message = _build(store, m.type, {"header": (m.stamp, m.frame), **m.fields})
            data = (
                store.serialize_ros1(message, m.type)
                if ros1
                else store.serialize_cdr(message, m.type, little_endian=little_endian)
            )
            writer.write(connect(m.topic, m.type), nanoseconds(m.received), data)
    return path


def write_split(folder, messages, storage="mcap", splits=12):
    """Only the first split has `/tf_static`, and there is no metadata.yaml."""
    messages = sorted(messages, key=lambda m: m.received)
    folder.mkdir(parents=True)
    for number, rows in enumerate(np.array_split(np.arange(len(messages)), splits)):
        part = folder.parent / f".part{number}{'.bag' * (storage == 'ros1')}"
        write(part, [messages[row] for row in rows], storage)
        file = part if part.is_file() else next(f for f in part.iterdir() if f.name != "metadata.yaml")
        file.rename(folder / f"run_{number}{file.suffix}")
    return folder


def converted(bag: Path, out: Path | None = None, **options):
    """The dataset, and what the conversion found in each new episode."""
    out = out or bag.parent / f"{bag.stem}.zarr"
    outcomes = convert([bag], out, Options.parse({"robot": robot().spec} | options, "test"))
    return Dataset(out), [added.findings for outcome in outcomes for added in outcome.added]
