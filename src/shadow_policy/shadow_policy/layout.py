"""Between tool targets and a network's numbers. Our own networks use the defaults; imported ones have their own."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import field_validator

from shadow_core.config import Config
from shadow_core.poses import Floats, Pose, ToolTarget
from shadow_core.rotations import matrix_from_quat, matrix_from_rotvec, quat_from_matrix, rotvec_from_matrix

Term = Literal["position", "rotation_6d", "rotvec", "quat_xyzw", "quat_wxyz", "width", "gripper", "fingers"]
ROTATIONS = {"rotation_6d": 6, "rotvec": 3, "quat_xyzw": 4, "quat_wxyz": 4}
OPENINGS = {"width": 1, "gripper": 1, "fingers": 2}
SIZES = {"position": 3, **ROTATIONS, **OPENINGS}
ACTION: tuple[Term, ...] = ("position", "rotation_6d", "width")  # as `ToolTarget.to_action`


class GripperScale(Config):
    """The values of the term `gripper`, which is linear in the width."""

    closed: float = 0.0
    open: float = 1.0
    open_width: float = 1.0  # metres

    @field_validator("open_width")
    @classmethod
    def _in_metres(cls, width: float) -> float:
        if not 0 < width <= 1:
            raise ValueError(f"{width:g} is not a gripper's width in metres")
        return width


class Conventions(Config):
    """A network's poses are world_from_effector."""

    source_from_world: Pose = Pose()
    tool_from_effector: Pose = Pose()
    gripper: GripperScale = GripperScale()


def size_of(terms: Sequence[Term]) -> int:
    return sum(SIZES[term] for term in terms)


def spans(terms: Sequence[Term]) -> list[tuple[Term, slice]]:
    return [(term, slice(size_of(terms[:i]), size_of(terms[: i + 1]))) for i, term in enumerate(terms)]


def encode(
    tools: Sequence[ToolTarget], terms: Sequence[Term], conventions: Conventions, typical: Floats | None = None
) -> Floats:
    """(tools, numbers). A rotation has two quaternions and two rotation vectors: the one nearer `typical` is taken."""
    numbers = np.empty((len(tools), size_of(terms)))
    if not terms:
        return numbers
    poses = np.array([tool.base_from_tool.matrix for tool in tools])
    poses = conventions.source_from_world.inverse().matrix @ poses @ conventions.tool_from_effector.matrix
    widths, gripper = np.array([[tool.width] for tool in tools]), conventions.gripper
    for term, span in spans(terms):
        if term == "position":
            numbers[:, span] = poses[:, :3, 3]
        elif term == "rotation_6d":
            numbers[:, span] = poses[:, :2, :3].reshape(-1, 6)
        elif term in ROTATIONS:
            numbers[:, span] = _spell(poses[:, :3, :3], term, None if typical is None else typical[span])
        elif term == "gripper":
            numbers[:, span] = gripper.closed + widths / gripper.open_width * (gripper.open - gripper.closed)
        else:
            numbers[:, span] = widths if term == "width" else widths * (0.5, -0.5)
    return numbers


def decode(numbers: Floats, terms: Sequence[Term], conventions: Conventions) -> list[ToolTarget]:
    """The inverse of `encode`, for terms that hold a position, a rotation and an opening."""
    actions, gripper = np.empty((len(numbers), 10)), conventions.gripper
    for term, span in spans(terms):
        values = numbers[:, span]
        if term == "position":
            actions[:, :3] = values
        elif term == "rotation_6d":
            actions[:, 3:9] = values
        elif term in ROTATIONS:
            matrix_from = matrix_from_rotvec if term == "rotvec" else matrix_from_quat
            actions[:, 3:9] = [matrix_from(row)[:2].ravel() for row in np.roll(values, -int(term == "quat_wxyz"), 1)]
        elif term == "gripper":
            actions[:, 9:] = ((values - gripper.closed) / (gripper.open - gripper.closed)).clip(
                0, 1
            ) * gripper.open_width
        else:
            actions[:, 9] = values[:, 0] if term == "width" else values[:, 0] - values[:, 1]
    effector_from_tool = conventions.tool_from_effector.inverse()
    return [
        ToolTarget(conventions.source_from_world @ target.base_from_tool @ effector_from_tool, target.width)
        for target in map(ToolTarget.from_action, actions)
    ]


def _spell(matrices: Floats, term: Term, typical: Floats | None) -> Floats:
    if term == "rotvec":
        first = np.array([rotvec_from_matrix(matrix) for matrix in matrices])
        second = first * (1 - 2 * np.pi / np.maximum(np.linalg.norm(first, axis=1, keepdims=True), 1e-9))
    else:
        first = np.roll([quat_from_matrix(matrix) for matrix in matrices], int(term == "quat_wxyz"), 1)
        second = -first
    if typical is None:
        return first
    nearer = np.linalg.norm(second - typical, axis=1) < np.linalg.norm(first - typical, axis=1)
    return np.where(nearer[:, None], second, first)
