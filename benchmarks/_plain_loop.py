"""`python -m benchmarks._plain_loop ROBOT OUT BAG...`: a 640x480 conversion as one would write it in an afternoon.

It decodes only the frames that it keeps, and writes the same uncompressed chunks as `shadow convert`.
"""

import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zarr
from rosbags.highlevel import AnyReader

from shadow_core.cameras import Pixels
from shadow_core.poses import ToolTarget
from shadow_core.robot import Robot, load_robot


def plain_loop(bags: list[Path], out: Path, robot: Robot) -> None:
    root = zarr.open_group(out, mode="w", zarr_format=2)
    shape = (480, 640, 3)
    images = root.create_array("data/image", shape=(0, *shape), chunks=(1, *shape), dtype="u1", compressors=None)
    columns: dict[str, list[Any]] = {"joints": [], "width": [], "stamp": [], "action": []}
    ends = []
    for bag in bags:
        frames, stamps, times, positions = [], [], [], []
        with AnyReader([bag]) as reader:
            wanted = [c for c in reader.connections if c.msgtype.endswith(("Image", "JointState"))]
            for connection, _, raw in reader.messages(wanted):
                message: Any = reader.deserialize(raw, connection.msgtype)
                stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
                if connection.msgtype.endswith("JointState"):
                    by_name = dict(zip(message.name, message.position, strict=True))
                    times.append(stamp)
                    positions.append([by_name[name] for name in (*robot.joint_names, robot.gripper_joint)])
                elif not stamps or stamp - stamps[0] > len(stamps) * 1e8 - 1e7:
                    stamps.append(stamp)
                    frames.append(_rgb(message))
        since, ticks = np.subtract(times, stamps[0]), np.subtract([*stamps, stamps[-1] + 10**8], stamps[0])
        states = np.column_stack([np.interp(ticks, since, joint) for joint in np.transpose(positions)])
        widths = [robot.width_at(finger) for finger in states[:, -1]]
        actions = [ToolTarget(robot.tool_pose(s[:-1]), w).to_action() for s, w in zip(states, widths, strict=True)]
        for name, values in zip(
            columns, (states[:-1, :-1], widths[:-1], np.divide(stamps, 1e9), actions[1:]), strict=True
        ):
            columns[name].extend(values)
        images.append(np.array(frames))
        ends.append(images.shape[0])
    for name, values in columns.items():
        root.create_array(f"data/{name}", data=np.array(values), compressors=None)
    root.create_array("meta/episode_ends", data=np.array(ends), compressors=None)


def _rgb(message: Any) -> Pixels:
    if hasattr(message, "format"):
        return cv2.imdecode(message.data, cv2.IMREAD_COLOR_RGB)
    return message.data.reshape(message.height, message.width, 3)


if __name__ == "__main__":
    plain_loop(list(map(Path, sys.argv[3:])), Path(sys.argv[2]), load_robot(sys.argv[1]))
