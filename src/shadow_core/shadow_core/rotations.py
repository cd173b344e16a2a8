"""One rotation at a time, between its forms. For many at once, use SciPy's `Rotation`, which the tests hold these to.

Every process needs these, and SciPy takes 0.4 s to import and many times longer for a single rotation.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def matrix_from_quat(quat_xyzw: ArrayLike) -> Floats:
    """The quaternion may have any length but zero."""
    x, y, z, w = values = np.asarray(quat_xyzw, float).tolist()
    if not 0 < (squared := x * x + y * y + z * z + w * w) < math.inf:
        raise ValueError(f"{values} is not a rotation")
    matrix = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), w * w - x * x + y * y - z * z, 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), w * w - x * x - y * y + z * z],
    ]
    return np.array(matrix) / squared


def quat_from_matrix(matrix: Floats) -> Floats:
    """x, y, z, w, with w not negative."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = matrix.tolist()
    # Each row is the quaternion, times four of one of its components. The largest loses the fewest digits.
    rows = [
        [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
        [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
        [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
        [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
    ]
    row = rows[max(range(4), key=lambda i: rows[i][i])]
    return np.array(row) / (math.hypot(*row) * (-1 if row[3] < 0 else 1)) + 0.0  # no negative zeros


def matrix_from_rotvec(rotvec: ArrayLike) -> Floats:
    x, y, z = np.asarray(rotvec, float).tolist()
    angle = math.hypot(x, y, z)
    scale = math.sin(angle / 2) / angle if angle else 0.5
    return matrix_from_quat((scale * x, scale * y, scale * z, math.cos(angle / 2)))


def rotvec_from_matrix(matrix: Floats) -> Floats:
    quat = quat_from_matrix(matrix)
    sine = math.hypot(*quat[:3])
    return quat[:3] * (2 * math.atan2(sine, quat[3]) / sine if sine else 2.0)


def matrix_from_rpy(roll: float, pitch: float, yaw: float) -> Floats:
    """As in a URDF: about the fixed x, y and z, in that order."""
    return matrix_from_rotvec((0, 0, yaw)) @ matrix_from_rotvec((0, pitch, 0)) @ matrix_from_rotvec((roll, 0, 0))


def rpy_from_matrix(matrix: Floats) -> tuple[float, float, float]:
    yaw = math.atan2(matrix[1, 0], matrix[0, 0])
    rest = matrix_from_rotvec((0, 0, -yaw)) @ matrix  # so that at gimbal lock the roll makes up for any yaw
    return math.atan2(-rest[1, 2], rest[1, 1]), math.atan2(-rest[2, 0], rest[0, 0]), yaw
