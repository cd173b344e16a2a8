"""What the operator wanted: recorded commands, or else what the measured motion shows of it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shadow_core.poses import Floats
from shadow_core.robot import Robot
from shadow_core.rotations import matrix_from_quat
from shadow_data.bags import types
from shadow_data.bags.recording import Messages, Recording
from shadow_data.bags.storage import BagError
from shadow_data.conversion.joints import Motion
from shadow_data.conversion.options import Options
from shadow_data.conversion.timing import SECOND, Timeline

REVERSAL = 0.003  # metres that the fingers must travel to count as opening or closing; less is a squeezed object's give
_WIDTH_NOISE = 0.0005


@dataclass(frozen=True, eq=False)
class Commands:
    time: Timeline
    poses: Floats  # (commands, 9), as an action starts
    widths: Floats | None  # None where the topic does not command the gripper
    blocking: bool = False


def pose_rows(translations: Floats, rotations: Floats) -> Floats:
    """The first nine numbers of `ToolTarget.to_action`, for many poses."""
    return np.column_stack([translations, rotations[:, :2].reshape(-1, 6)])


def tool_rows(robot: Robot, joints: Floats) -> Floats:
    matrices = np.array([robot.tool_pose(row).matrix for row in joints]).reshape(-1, 4, 4)
    return pose_rows(matrices[:, :3, 3], matrices[:, :3, :3])


def read_commands(recording: Recording, motion: Motion, options: Options) -> Commands | None:
    """Shadow's own command topic is found by its type. Any other could as well hold measurements, so it is named."""
    if options.command_topic == "none":
        return None
    ours = recording.of_type(types.TOOL_COMMAND)
    if options.command_topic:
        usable = [*recording.joints, *(m.topic.name for m in ours + recording.of_type(types.POSE_STAMPED))]
        topic = recording.find(options.command_topic, usable, "ToolCommand, PoseStamped or JointState topic")
        if topic in recording.joints:
            return _joint_commands(Motion(recording, [topic], motion.robot, options))
        return _pose_commands(recording.messages[topic], motion, options)
    if len(ours) > 1:
        ours = [messages for messages in ours if not messages.topic.name.endswith("bridge/servo")]  # before the guard
    if len(ours) > 1:
        raise BagError(f"It has commands on {' and '.join(m.topic.name for m in ours)}. Choose with --command-topic.")
    return _pose_commands(ours[0], motion, options) if ours else None


def _joint_commands(leader: Motion) -> Commands:
    time = leader.arm[0].time
    joints, widths, _ = leader.at(time.stamps)
    return Commands(time, tool_rows(leader.robot, joints), widths if leader.gripper else None)


def _pose_commands(log: Messages, motion: Motion, options: Options) -> Commands:
    ours, robot = log.topic.type == types.TOOL_COMMAND, motion.robot
    stamps, numbers, blocking = np.empty(len(log.data), np.int64), np.empty((len(log.data), 8)), ours
    for row, message in enumerate(log.decoded()):
        p, q, stamp = message.pose.position, message.pose.orientation, message.header.stamp
        stamps[row], blocking = stamp.sec * SECOND + stamp.nanosec, blocking and message.blocking
        numbers[row] = p.x, p.y, p.z, q.x, q.y, q.z, q.w, message.width if ours else 0.0
    time = Timeline.of(log.topic.name, stamps, log.received, options.clock, repeats=True)
    numbers = numbers[time.rows]
    if not np.isfinite(numbers).all() or np.abs(np.linalg.norm(numbers[:, 3:7], axis=1) - 1).max() > 0.02:
        raise BagError(f"{log.topic.name} holds a pose that is not valid. Ignore it with --command-topic none.")
    frame = next(log.decoded()).header.frame_id.lstrip("/").removeprefix(motion.prefix) or robot.base_frame
    if frame not in [link.name for link in robot.links] or not robot.is_fixed(frame):
        raise BagError(
            f"{log.topic.name} is in the frame '{frame}', not {robot.base_frame}. Ignore it with --command-topic none."
        )
    base_from_frame = robot.link_pose(robot.rest_state, frame)
    rotations = base_from_frame.rotation @ np.fromiter(map(matrix_from_quat, numbers[:, 3:7]), (float, (3, 3)))
    poses = pose_rows(base_from_frame.apply(numbers[:, :3]), rotations)
    return Commands(time, poses, numbers[:, 7] if ours else None, blocking)


def gripper_intent(widths: Floats, max_width: float) -> Floats:
    """The width to command at each step, given the measured ones.

    Fingers that close on an object stop at its size, and to command that size would hold it with no force. So from the
    step at which they start to close the command is 0, and from the step at which they start to open it is the width
    that they will reach. Fingers that begin partly closed, and do not close further, are taken to hold something.
    """
    turns = _turning_points(widths)
    closes_first = len(turns) > 1 and widths[turns[1]] < widths[turns[0]]
    intent = np.full(len(widths), widths[0] if closes_first or widths[0] > 0.9 * max_width else 0.0)
    for origin, goal in pairwise(turns):
        leg = (widths[origin : goal + 1] - widths[origin]) * np.sign(widths[goal] - widths[origin])
        start = int(np.argmax(leg > REVERSAL)) - 1
        while start > 0 and leg[start] - leg[start - 1] > _WIDTH_NOISE:
            start -= 1
        intent[origin + max(start, 0) :] = widths[goal] if widths[goal] > widths[origin] else 0.0
    return np.where(intent > max_width - REVERSAL, max_width, intent)


def _turning_points(widths: Floats) -> list[int]:
    """The widest and the narrowest steps in turn, each more than `REVERSAL` from the one before."""
    turns: list[int] = []
    low = high = direction = 0
    for step, width in enumerate(widths):
        low, high = (step if width < widths[low] else low), (step if width > widths[high] else high)
        if direction <= 0 and width > widths[low] + REVERSAL:
            turns.append(low)
            direction, high = 1, step
        elif direction >= 0 and width < widths[high] - REVERSAL:
            turns.append(high)
            direction, low = -1, step
    return [*turns, high if direction > 0 else low]
