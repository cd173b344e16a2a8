"""What a trial's bag says of the policy and the arm."""

from bisect import bisect_left
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from shadow_core.edit import Observation
from shadow_core.encodings import rgb_from_raw
from shadow_core.poses import Pose, ToolTarget
from shadow_core.robot import load_robot
from shadow_data.bags import types
from shadow_data.bags.bag import BagReader, one_bag
from shadow_data.bags.storage import BagError, Topic
from shadow_data.recorded_rig import RIG_TOPIC, RecordedRig
from shadow_node.joints import JointReader

OBSERVATION, PATH = "shadow_interfaces/msg/Observation", "nav_msgs/msg/Path"
JOINT_PERIOD = 20_000_000  # nanoseconds between the measured poses that are kept


@dataclass(frozen=True)
class Prediction:
    stamp: int  # of its observation
    observation: Observation | None  # None where the bag lacks it
    poses: list[Pose]


@dataclass
class TrialLog:
    """Poses are in the real robot's base frame, except an observation's own."""

    robot: str = ""
    settings_digest: str = ""
    predictions: list[Prediction] = field(default_factory=list)
    commanded: list[tuple[int, ToolTarget]] = field(default_factory=list)
    measured: list[tuple[int, ToolTarget]] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "TrialLog":
        log, robot, paths = cls(), None, []
        observations: dict[int, tuple[Topic, Any]] = {}  # where each is, since few of them led to a prediction
        joints: dict[int, tuple[int, Any]] = {}
        with BagReader(one_bag(path)) as reader:
            for topic, _, data, place in reader.records():
                if topic.name.endswith(RIG_TOPIC):
                    robot = load_robot(RecordedRig.from_json(types.decode(topic, data).data).robot)
                elif topic.type == OBSERVATION:
                    observations[types.header_stamp(data)] = topic, place
                elif topic.type == PATH:
                    paths.append((types.header_stamp(data), [_pose(p.pose) for p in types.decode(topic, data).poses]))
                elif topic.type == types.TOOL_COMMAND:
                    command = types.decode(topic, data)
                    log.commanded.append((types.header_stamp(data), ToolTarget(_pose(command.pose), command.width)))
                elif topic.type == types.JOINT_STATE:
                    stamp = types.header_stamp(data)
                    joints[stamp // JOINT_PERIOD] = stamp, (topic, bytes(data))
            if robot is None or not paths:
                raise BagError(
                    f"{path} holds no prediction of a policy: it is no trial, or one that ended while homing."
                )
            for stamp, poses in paths:
                observation = None
                if found := observations.get(stamp):
                    message = types.decode(found[0], reader.fetch(found[1]))
                    observation, log.settings_digest = _observation(message), message.settings_digest
                log.predictions.append(Prediction(stamp, observation, poses))
            log.robot, log.damage = robot.name, reader.damage
        states = JointReader(robot)
        for stamp, record in joints.values():
            if state := states.read(types.decode(*record)):
                log.measured.append((stamp, ToolTarget(robot.tool_pose(state.joints), state.width)))
        return log

    def schedule(self, prediction: Prediction) -> list[int]:
        """When each of its poses was commanded. One that never was is put a usual step after the one before."""
        stamps = [stamp for stamp, _ in self.commanded]
        usual = int(np.median(np.diff(stamps))) if len(stamps) > 1 else 100_000_000
        start, times = bisect_left(stamps, prediction.stamp), [prediction.stamp - usual]
        for pose in prediction.poses:
            later = range(start, len(stamps))
            index = next((i for i in later if self.commanded[i][1].base_from_tool == pose), None)
            times.append(times[-1] + usual if index is None else stamps[index])
            start = start if index is None else index + 1
        return times[1:]


def _pose(message: Any) -> Pose:
    p, q = message.position, message.orientation
    return Pose.from_quat((p.x, p.y, p.z), (q.x, q.y, q.z, q.w))


def _observation(message: Any) -> Observation:
    images = [rgb_from_raw(i.data, i.encoding, i.width, i.height, i.step) for i in message.images]
    tool = ToolTarget(_pose(message.pose), message.width)
    return Observation(dict(zip(message.cameras, images, strict=True)), tool, message.ik_error)
