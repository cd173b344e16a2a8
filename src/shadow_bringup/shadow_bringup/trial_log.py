"""What a trial's bag says of the policy, and the training frames that come nearest to what it saw."""

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from shadow_core.cameras import Pixels
from shadow_core.edit import Editor, Observation
from shadow_core.edit_settings import EditSettings
from shadow_core.encodings import rgb_from_raw
from shadow_core.errors import MismatchError
from shadow_core.poses import Pose, ToolTarget
from shadow_core.robot import load_robot
from shadow_data.bags import types
from shadow_data.bags.bag import BagReader, one_bag
from shadow_data.bags.storage import BagError, Topic
from shadow_data.dataset import Dataset, Episode
from shadow_data.recorded_rig import RIG_TOPIC, RecordedRig
from shadow_node.joints import JointReader

OBSERVATION, PATH = "shadow_interfaces/msg/Observation", "nav_msgs/msg/Path"
JOINT_PERIOD = 20_000_000  # nanoseconds between the measured poses that are kept
METRES_PER_RADIAN = 0.1  # about the size of a gripper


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


@dataclass(frozen=True)
class Match:
    episode: str
    step: int
    picture: Pixels
    difference: float  # root mean square, in levels of 255
    usual: float | None  # the same from this frame to its own nearest in another demonstration
    metres: float  # between the two tools


class TrainingFrames:
    """Takes from each demonstration the step whose tool is nearest, and from those the picture that is nearest."""

    def __init__(self, dataset: Dataset, settings: EditSettings) -> None:
        if dataset.robot.name != settings.source.name or not set(settings.cameras) <= set(dataset.camera_names):
            raise MismatchError(
                f"The checkpoint learnt from {settings.source.name} seen by {', '.join(settings.cameras)}, but"
                f" {dataset.path} has {dataset.robot.name} seen by {', '.join(dataset.camera_names)}."
            )
        if not dataset.episodes:
            raise MismatchError(f"Every episode of {dataset.path} is excluded.")
        self._dataset, self._settings = dataset, settings
        robot = load_robot(dataset.robot)
        self._tools = np.array([robot.tool_pose(joints).matrix for joints in dataset.joints])
        self._editors: dict[tuple[str, ...], Editor] = {}
        self._edited = lru_cache(1000)(self._edit)

    def nearest(self, observation: Observation) -> Match:
        pose, seen = observation.tool.base_from_tool, side_by_side(observation)
        metres = np.linalg.norm(self._tools[:, :3, 3] - pose.translation, axis=1)
        radians = np.linalg.norm(self._tools[:, :3, :3] - pose.rotation, axis=(1, 2)) / np.sqrt(2)  # for small turns
        gaps = metres + METRES_PER_RADIAN * radians + np.abs(self._dataset.width - observation.tool.width)
        steps = [(e, e.start + int(gaps[e.start : e.stop].argmin())) for e in self._dataset.episodes]
        pictures = [self._edited(*step) for step in steps]
        differences = [_difference(seen, picture) for picture in pictures]
        best = int(np.argmin(differences))
        usual = min((_difference(pictures[best], p) for i, p in enumerate(pictures) if i != best), default=None)
        episode, step = steps[best]
        return Match(episode.name, step - episode.start, pictures[best], differences[best], usual, float(metres[step]))

    def _edit(self, episode: Episode, step: int) -> Pixels:
        calibration = tuple(camera.digest() for camera in episode.cameras.values())
        if calibration not in self._editors:
            self._editors[calibration] = Editor.for_source(self._settings, episode.cameras)
        frames = {name: self._dataset.frame(step, name) for name in self._settings.cameras}
        depths = {name: self._dataset.depth(step, name) for name in self._settings.needs_depth}
        return side_by_side(self._editors[calibration].apply(frames, self._dataset.state(step), depths))


def side_by_side(observation: Observation) -> Pixels:
    return np.hstack(list(observation.images.values()))


def _difference(a: Pixels, b: Pixels) -> float:
    return float(np.sqrt(np.mean(np.square(a.astype(np.float32) - b))))


def _pose(message: Any) -> Pose:
    p, q = message.position, message.orientation
    return Pose.from_quat((p.x, p.y, p.z), (q.x, q.y, q.z, q.w))


def _observation(message: Any) -> Observation:
    images = [rgb_from_raw(i.data, i.encoding, i.width, i.height, i.step) for i in message.images]
    tool = ToolTarget(_pose(message.pose), message.width)
    return Observation(dict(zip(message.cameras, images, strict=True)), tool, message.ik_error)
