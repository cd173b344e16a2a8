"""Which frames become steps, with what action, and where one episode ends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from shadow_core.poses import Floats
from shadow_data.bags.joint_states import Stamps
from shadow_data.bags.storage import BagError
from shadow_data.conversion.actions import Commands, gripper_intent, tool_rows
from shadow_data.conversion.joints import Motion
from shadow_data.conversion.options import Options
from shadow_data.conversion.timing import SECOND, Indices, latest, nearest
from shadow_data.conversion.views import View

MAX_SILENCE_NS = SECOND  # a longer hole in a stream ends the episode
_MAX_FRAME_AGE_NS = SECOND // 2  # when a blocking goal is sent
_MAX_COMMAND_AGE_NS = SECOND // 4
_MAX_CAMERA_OFFSET_NS = SECOND // 10


@dataclass(frozen=True, eq=False)
class Steps:
    stamps: Stamps  # of the scene camera's frames
    frames: Indices  # (steps, cameras), on each camera's timeline
    joints: Floats
    width: Floats
    tool: Floats  # (steps, 9), as measured
    action: Floats

    def __len__(self) -> int:
        return len(self.stamps)

    def __getitem__(self, rows: Any) -> Steps:
        return Steps(*(getattr(self, field.name)[rows] for field in fields(self)))


def one_step_per_goal(views: Mapping[str, View], motion: Motion, commands: Commands) -> Steps:
    """Each goal with what its sender saw: the last frame at or before it, if that came after the goal before."""
    goals = commands.time.stamps
    previous = np.concatenate([[np.iinfo(np.int64).min], goals[:-1]])
    frames, seen = [], np.ones(len(goals), bool)
    for view in views.values():
        frames.append(rows := latest(view.colour.time.stamps, goals))
        stamps = view.colour.time.stamps[rows]
        seen &= (rows >= 0) & (goals - stamps <= _MAX_FRAME_AGE_NS) & ((stamps > previous) | (stamps == goals))
    stamps = next(iter(views.values())).colour.time.stamps[frames[0]]
    joints, width, known = motion.at(stamps)
    action = np.column_stack([commands.poses, commands.widths])  # type: ignore[list-item]
    return Steps(stamps, np.column_stack(frames), joints, width, tool_rows(motion.robot, joints), action)[seen & known]


def resampled(views: Mapping[str, View], motion: Motion, commands: Commands | None, options: Options) -> Steps:
    """The frame nearest to each tick of the rate, with the command or the pose that holds when the next step is due."""
    scene, *others = (view.colour.time for view in views.values())
    period = round(SECOND / options.rate)
    if scene.period > 1.2 * period:
        fps = SECOND / scene.period
        raise BagError(f"{scene.topic} has {fps:.3g} frames a second, too few for --rate {options.rate:g}. Lower it.")
    usable = motion.at(scene.stamps)[2]
    for other in others:
        offset = np.abs(other.stamps[nearest(other.stamps, scene.stamps)] - scene.stamps)
        usable &= offset <= max(_MAX_CAMERA_OFFSET_NS, other.period)
    rows = _on_ticks(scene.stamps, np.flatnonzero(usable), period, scene.period)
    stamps = scene.stamps[rows]
    frames = np.column_stack([rows, *(nearest(other.stamps, stamps) for other in others)])
    joints, width, _ = motion.at(stamps)
    tool = tool_rows(motion.robot, joints)
    if not len(rows):
        return Steps(stamps, frames, joints, width, tool, np.empty((0, 10)))

    following = np.append(stamps[1:], stamps[-1] + 2 * period)
    due = np.where(following - stamps < 1.75 * period, following, stamps + period)
    joints_due, width_due, known = motion.at(due)
    poses = tool_rows(motion.robot, np.where(known[:, None], joints_due, joints))
    widths = width_due if options.gripper == "measured" else gripper_intent(width, motion.robot.max_width)
    if commands:
        which = latest(commands.time.stamps, due - 1)
        given = which >= 0
        # While a stream is silent the arm is at rest, or guided by hand; the gripper keeps its last command.
        fresh = given & (due - commands.time.stamps[which] <= _MAX_COMMAND_AGE_NS)
        poses[fresh] = commands.poses[which[fresh]]
        if commands.widths is not None:
            widths = np.where(given, commands.widths[which], widths)
    return Steps(stamps, frames, joints, width, tool, np.column_stack([poses, widths]))


def _on_ticks(stamps: Stamps, rows: Indices, period: int, frame_period: float) -> Indices:
    if not len(rows) or frame_period > period / 1.2:  # at the camera's own rate, jitter must not cost frames
        return rows
    since = stamps[rows] - stamps[rows[0]]
    ticks = (since + period // 2) // period
    error = np.abs(since - ticks * period)
    order = np.lexsort((error, ticks))
    best = order[np.unique(ticks[order], return_index=True)[1]]
    return rows[best[(ticks[best] < ticks[-1]) | (error[best] <= 0.75 * frame_period)]]


def cut_at_silences(steps: Steps, rate: float) -> list[Steps]:
    holes = np.flatnonzero(np.diff(steps.stamps) > MAX_SILENCE_NS + SECOND / rate) + 1
    return [steps[rows] for rows in np.split(np.arange(len(steps)), holes)]
