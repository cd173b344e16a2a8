"""Which pixels a robot covers. Two renderers give the same pixels: a compiled kernel, and PyBullet as its reference."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

import cv2
import numpy as np

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.errors import ConfigError, unknown
from shadow_core.poses import Pose
from shadow_core.robot import Robot, RobotState
from shadow_core.silhouettes.shapes import Singles

RENDERERS = ("numba", "pybullet")
Posed = tuple[RobotState, Pose]  # a robot's joints, and camera_from_base


class Renderer(Protocol):
    def render(self, pinhole: Intrinsics, posed: Sequence[Posed | None]) -> Pixels:
        """255 where any robot covers a pixel's centre, else 0. `posed` has an entry for each robot; None hides it."""
        ...

    def depth(self, pinhole: Intrinsics, posed: Sequence[Posed | None]) -> Singles:
        """Metres along the optical axis to the nearest robot, and infinity where there is none."""
        ...


def make_renderer(name: str, robots: Sequence[Robot]) -> Renderer:
    """Loads the meshes and compiles, so that the first `render` is as fast as the rest."""
    if name == "numba":
        from shadow_core.silhouettes.contour import ContourRenderer

        return ContourRenderer(robots)
    if name == "pybullet":
        from shadow_core.silhouettes.reference import BulletRenderer

        return BulletRenderer(robots)
    raise ConfigError(unknown("renderer", name, RENDERERS))


_distortion_maps = lru_cache(maxsize=4)(Intrinsics.distortion_maps)


def render_through_lens(renderer: Renderer, intrinsics: Intrinsics, posed: Sequence[Posed | None]) -> Pixels:
    """The silhouette in the camera's own pixels, lens distortion included."""
    if not intrinsics.distorted:
        return renderer.render(intrinsics, posed)
    pinhole, maps = _distortion_maps(intrinsics)
    return np.asarray(cv2.remap(renderer.render(pinhole, posed), *maps, cv2.INTER_NEAREST))


def iou(first: Pixels, second: Pixels) -> float:
    """Intersection over union of two masks; 1 when both are empty."""
    union = np.count_nonzero((first > 0) | (second > 0))
    return float(np.count_nonzero((first > 0) & (second > 0)) / union) if union else 1.0
