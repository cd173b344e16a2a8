"""Rigid transforms. A pose named `a_from_b` takes coordinates in frame b to frame a."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, field_validator
from pydantic_core import core_schema

from shadow_core.config import Config
from shadow_core.rotations import Floats, matrix_from_quat, matrix_from_rotvec, quat_from_matrix, rotvec_from_matrix

MAX_METRES = 10.0
_IDENTITY = np.eye(4)


def _in_metres(vector: tuple[float, float, float]) -> tuple[float, float, float]:
    if max(map(abs, vector)) > MAX_METRES:
        raise ValueError(f"{list(vector)} reaches beyond {MAX_METRES:g} m. Give metres, not millimetres")
    return vector


Point = Annotated[tuple[float, float, float], AfterValidator(_in_metres)]


class PoseFields(Config):
    """A pose as files spell it."""

    translation: Point
    rotation_xyzw: tuple[float, float, float, float]

    @field_validator("rotation_xyzw")
    @classmethod
    def _is_unit(cls, quat: tuple[float, ...]) -> tuple[float, ...]:
        if abs(math.hypot(*quat) - 1) > 0.02:
            raise ValueError(f"{list(quat)} has length {math.hypot(*quat):.3g}; a rotation is a unit quaternion")
        return quat

    @property
    def pose(self) -> Pose:
        return Pose.from_quat(self.translation, self.rotation_xyzw)


@dataclass(frozen=True, eq=False)
class Pose:
    """A rigid transform, as a 4x4 matrix. `Pose()` is the identity."""

    matrix: Floats = field(default_factory=_IDENTITY.copy)
    # Written back digit for digit, so that the digest of stored settings survives a trip through a file.
    quat_as_read: tuple[float, ...] | None = field(default=None, repr=False)

    @classmethod
    def from_rotation(cls, translation: ArrayLike, rotation: ArrayLike) -> Pose:
        matrix = _IDENTITY.copy()
        matrix[:3, :3], matrix[:3, 3] = rotation, translation
        return cls(matrix)

    @classmethod
    def from_quat(cls, translation: ArrayLike, quat_xyzw: ArrayLike = (0, 0, 0, 1)) -> Pose:
        return cls.from_rotation(translation, matrix_from_quat(quat_xyzw))

    @classmethod
    def from_rotvec(cls, translation: ArrayLike, rotvec: ArrayLike) -> Pose:
        return cls.from_rotation(translation, matrix_from_rotvec(rotvec))

    @classmethod
    def looking_at(cls, eye: ArrayLike, point: ArrayLike) -> Pose:
        """An upright optical frame (z forward, y down) at `eye`, in a frame whose z is up."""
        forward = np.subtract(point, eye, dtype=float)
        right = np.cross(forward, (0, 0, 1))
        axes = np.column_stack([right, np.cross(forward, right), forward])
        return cls.from_rotation(eye, axes / np.linalg.norm(axes, axis=0))

    @property
    def translation(self) -> Floats:
        return self.matrix[:3, 3]

    @property
    def rotation(self) -> Floats:
        return self.matrix[:3, :3]

    @property
    def quat_xyzw(self) -> Floats:
        return quat_from_matrix(self.rotation)

    @property
    def rotvec(self) -> Floats:
        return rotvec_from_matrix(self.rotation)

    def __matmul__(self, other: Pose) -> Pose:
        return Pose(self.matrix.dot(other.matrix))  # which takes half as long as `@`

    def inverse(self) -> Pose:
        return Pose.from_rotation(-self.translation @ self.rotation, self.rotation.T)

    def apply(self, points: ArrayLike) -> Floats:
        return np.asarray(points) @ self.rotation.T + self.translation

    def distance_to(self, other: Pose) -> tuple[float, float]:
        """Metres between the origins, and radians between the orientations."""
        chord = float(np.linalg.norm(self.rotation - other.rotation)) / math.sqrt(8)
        return math.dist(self.translation, other.translation), 2 * math.asin(min(chord, 1.0))

    def towards(self, other: Pose, fraction: float) -> Pose:
        """Along the straight line and the shortest turn to `other`."""
        turn = rotvec_from_matrix(self.rotation.T @ other.rotation)
        translation = self.translation + fraction * (other.translation - self.translation)
        return Pose.from_rotation(translation, self.rotation @ matrix_from_rotvec(fraction * turn))

    def __eq__(self, other: object) -> bool:
        """Equal to within the rounding of a trip through a file."""
        return isinstance(other, Pose) and bool(np.abs(self.matrix - other.matrix).max() < 1e-9)

    def __hash__(self) -> int:
        return 0  # equality has a tolerance, so no digit can enter the hash

    def __str__(self) -> str:
        x, y, z = self.translation
        return f"({x:.3f}, {y:.3f}, {z:.3f}) m"

    def to_fields(self) -> dict[str, list[float]]:
        quat = self.quat_as_read or self.quat_xyzw.tolist()
        return {"translation": self.translation.tolist(), "rotation_xyzw": list(quat)}

    @classmethod
    def _validate(cls, value: Any) -> Pose:
        if isinstance(value, Pose):
            return value
        fields = PoseFields.model_validate(value)
        return cls(fields.pose.matrix, fields.rotation_xyzw)

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        serializer = core_schema.plain_serializer_function_ser_schema(cls.to_fields)
        return core_schema.no_info_plain_validator_function(cls._validate, serialization=serializer)


@dataclass(frozen=True)
class ToolTarget:
    """Where a tool should be: one action of a policy, or one goal of the bridge."""

    base_from_tool: Pose
    width: float  # metres between the fingertips

    def seen_from(self, other_from_base: Pose) -> ToolTarget:
        return ToolTarget(other_from_base @ self.base_from_tool, self.width)

    def to_action(self) -> Floats:
        """Position (3), the first two rows of the rotation (6) and the width (1), as Diffusion Policy orders them."""
        pose = self.base_from_tool
        return np.concatenate([pose.translation, pose.rotation[:2].ravel(), [self.width]])

    @classmethod
    def from_action(cls, action: ArrayLike) -> ToolTarget:
        """The inverse of `to_action`. The two rows need not be orthonormal."""
        values = np.asarray(action, dtype=float)
        first = values[3:6] / np.linalg.norm(values[3:6])
        second = values[6:9] - (first @ values[6:9]) * first
        second /= np.linalg.norm(second)
        return cls(Pose.from_rotation(values[:3], [first, second, np.cross(first, second)]), float(values[9]))
