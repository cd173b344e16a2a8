"""Compiled forward and inverse kinematics of a tree of links. `Robot` is the interface to use."""

import math

import numpy as np
from numpy.typing import NDArray

from shadow_core.jit import compiled
from shadow_core.poses import Floats

FIXED, REVOLUTE, PRISMATIC = range(3)
_MAX_ITERATIONS = 200
_POSTURE_ITERATIONS = 120  # the rest are a polish of the pose alone
_POSTURE_GAIN = 0.5
_MAX_JOINT_STEP = 0.3  # short steps keep the solver on the rest posture's branch

# One record a link, each after its parent. A link's joint stands at `positions[source] * scale + offset`.
# A single array, because numba takes a microsecond for each one that it is handed.
LINK = np.dtype([
    ("parent", np.int64), ("origin", float, (4, 4)), ("kind", np.int64), ("axis", float, 3),
    ("source", np.int64), ("scale", float), ("offset", float),
])  # fmt: skip
Tree = NDArray[np.void]


@compiled
def _place(tree: Tree, link: int, positions: Floats, poses: Floats) -> None:
    """Fills `poses[link]` from its parent's."""
    parent = tree[link]["parent"]
    for row in range(4):
        for column in range(4):
            total = 0.0
            for k in range(4):
                total += poses[parent, row, k] * tree[link]["origin"][k, column]
            poses[link, row, column] = total
    if tree[link]["kind"] == FIXED:
        return
    value = positions[tree[link]["source"]] * tree[link]["scale"] + tree[link]["offset"]
    x, y, z = tree[link]["axis"]
    sin, cos = math.sin(value), math.cos(value)
    for row in range(3):
        a, b, c = poses[link, row, 0], poses[link, row, 1], poses[link, row, 2]
        along = a * x + b * y + c * z
        if tree[link]["kind"] == PRISMATIC:
            poses[link, row, 3] += along * value
        else:  # Rodrigues' formula, applied to a row
            poses[link, row, 0] = a * cos + (b * z - c * y) * sin + x * along * (1 - cos)
            poses[link, row, 1] = b * cos + (c * x - a * z) * sin + y * along * (1 - cos)
            poses[link, row, 2] = c * cos + (a * y - b * x) * sin + z * along * (1 - cos)


@compiled
def forward(tree: Tree, positions: Floats) -> Floats:
    """base_from_link, (links, 4, 4)."""
    poses = np.zeros((len(tree), 4, 4))
    for i in range(4):
        poses[0, i, i] = 1.0
    for link in range(1, len(poses)):
        _place(tree, link, positions, poses)
    return poses


@compiled
def fill_jacobian(tree: Tree, chain: NDArray[np.int64], poses: Floats, jacobian: Floats) -> None:
    """The linear then angular velocity of the chain's last link, in the base frame, for each joint of the arm."""
    tip = chain[-1]
    for link in chain:
        if tree[link]["kind"] == FIXED:
            continue
        column = tree[link]["source"]
        for row in range(3):
            jacobian[3 + row, column] = (
                poses[link, row, 0] * tree[link]["axis"][0]
                + poses[link, row, 1] * tree[link]["axis"][1]
                + poses[link, row, 2] * tree[link]["axis"][2]
            )
        for row in range(3):
            i, j = (row + 1) % 3, (row + 2) % 3
            lever_i, lever_j = poses[tip, i, 3] - poses[link, i, 3], poses[tip, j, 3] - poses[link, j, 3]
            jacobian[row, column] = jacobian[3 + i, column] * lever_j - jacobian[3 + j, column] * lever_i
        if tree[link]["kind"] == PRISMATIC:
            for row in range(3):
                jacobian[row, column], jacobian[3 + row, column] = jacobian[3 + row, column], 0.0


@compiled
def _pose_error(pose: Floats, goal: Floats, error: Floats) -> tuple[float, float]:
    """Fills the twist that takes `pose` to `goal`, and returns its metres and radians."""
    trace = 0.0
    for row in range(3):
        i, j = (row + 1) % 3, (row + 2) % 3
        error[row], error[3 + row] = goal[row, 3] - pose[row, 3], 0.0
        for k in range(3):
            error[3 + row] += 0.5 * (pose[i, k] * goal[j, k] - pose[j, k] * goal[i, k])
            trace += pose[row, k] * goal[row, k]
    sin = math.sqrt(error[3] ** 2 + error[4] ** 2 + error[5] ** 2)
    angle = math.atan2(sin, (trace - 1) / 2)
    for row in range(3):
        if sin > 1e-9:
            error[3 + row] *= angle / sin
        elif angle > 1:  # exactly half a turn has no direction; any nudge gives it one
            error[3 + row] = 0.1 * pose[row, 2] + 0.01
    return math.sqrt(error[0] ** 2 + error[1] ** 2 + error[2] ** 2), angle


@compiled
def _damped_step(jacobian: Floats, mobility: Floats, error: Floats, damping: float, step: Floats, work: Floats) -> None:
    """Adds to `step` the smallest weighted motion that makes it achieve `error`.

    The 6x6 system is solved in place, because a LAPACK call would cost more than the rest of the iteration.
    """
    for row in range(6):
        work[row, 6] = error[row]
        for joint in range(len(step)):
            work[row, 6] -= jacobian[row, joint] * step[joint]
        for column in range(6):
            total = damping if row == column else 0.0
            for joint in range(len(step)):
                total += jacobian[row, joint] * mobility[joint] * jacobian[column, joint]
            work[row, column] = total
    for pivot in range(6):
        for row in range(6):
            if row != pivot:
                factor = work[row, pivot] / work[pivot, pivot]
                for column in range(pivot, 7):
                    work[row, column] -= factor * work[pivot, column]
    for row in range(6):
        force = work[row, 6] / work[row, row]
        for joint in range(len(step)):
            step[joint] += mobility[joint] * jacobian[row, joint] * force


@compiled
def inverse(
    tree: Tree, chain: NDArray[np.int64], goal: Floats, start: Floats, rest: Floats, weights: Floats, limits: Floats
) -> tuple[Floats, float, float]:
    """The joints nearest to `rest` that put the chain's tip at `goal`, and the metres and radians still missing."""
    count = len(start)
    positions = np.zeros(count + 1)  # the last is the gripper's
    for joint in range(count):
        positions[joint] = start[joint]
    poses = forward(tree, positions)
    jacobian, error, work = np.zeros((6, count)), np.zeros(6), np.zeros((6, 7))
    step, mobility = np.zeros(count), np.zeros(count)
    seek_posture = count > 6
    metres, radians = _pose_error(poses[chain[-1]], goal, error)
    for iteration in range(_MAX_ITERATIONS):
        if not seek_posture and metres + radians < 1e-8:
            break
        fill_jacobian(tree, chain, poses, jacobian)
        damping = 1e-9 + 0.01 * (metres**2 + radians**2)  # vanishes at the solution, so the last steps are Newton's
        for joint in range(count):
            mobility[joint] = 1 / weights[joint]
        for _ in range(count):  # again, without each joint that pushes against its limit
            for joint in range(count):
                pulled = seek_posture and mobility[joint] > 0
                step[joint] = _POSTURE_GAIN * (rest[joint] - positions[joint]) if pulled else 0.0
            _damped_step(jacobian, mobility, error, damping, step, work)
            blocked = False
            for joint in range(count):
                at_lower, at_upper = positions[joint] <= limits[joint, 0], positions[joint] >= limits[joint, 1]
                if (at_lower and step[joint] < 0) or (at_upper and step[joint] > 0):
                    mobility[joint], blocked = 0.0, True
            if not blocked:
                break
        largest = 0.0
        for joint in range(count):
            largest = max(largest, abs(step[joint]))
        shrink = _MAX_JOINT_STEP / max(largest, _MAX_JOINT_STEP)
        for joint in range(count):
            positions[joint] = min(max(positions[joint] + shrink * step[joint], limits[joint, 0]), limits[joint, 1])
        for link in chain:
            _place(tree, link, positions, poses)
        metres, radians = _pose_error(poses[chain[-1]], goal, error)
        seek_posture = seek_posture and largest > 1e-5 and iteration < _POSTURE_ITERATIONS
    return positions[:count], metres, radians
