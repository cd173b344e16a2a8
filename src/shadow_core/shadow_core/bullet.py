"""A private PyBullet server that speaks in Shadow's poses and cameras."""

import os
import tempfile
import weakref
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.poses import Pose
from shadow_core.robot import Robot, RobotState
from shadow_core.silhouettes.kernel import NEAR
from shadow_core.silhouettes.meshes import links_with_obj_meshes
from shadow_core.urdf import Link, urdf_text

FAR = 20.0


@cache
def _pybullet() -> Any:
    """The module, without the banner that its C code writes to stderr."""
    stderr = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import pybullet
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
    return pybullet


def metres_from_buffer(buffer: NDArray[np.float32]) -> NDArray[np.float32]:
    """A `picture`'s depth along the optical axis; infinite where nothing is."""
    return np.where(buffer < 1, FAR * NEAR / (FAR - (FAR - NEAR) * buffer), np.inf).astype(np.float32)


class Bullet:
    """Has pybullet's constants, and its functions bound to this server. Not safe to share between threads."""

    def __init__(self) -> None:
        self._client = _pybullet().connect(_pybullet().DIRECT)
        weakref.finalize(self, _pybullet().disconnect, self._client)

    def __getattr__(self, name: str) -> Any:
        member = getattr(_pybullet(), name)
        bound = partial(member, physicsClientId=self._client) if callable(member) else member
        setattr(self, name, bound)
        return bound

    def load(self, name: str, links: Sequence[Link], tag: str = "visual") -> tuple[int, dict[str, int]]:
        """A body with a fixed base, and its joints' indices by name."""
        with tempfile.NamedTemporaryFile("w", suffix=".urdf") as file:
            file.write(urdf_text(name, links, tag=tag))
            file.flush()
            body = self.loadURDF(file.name, useFixedBase=True, flags=self.URDF_USE_INERTIA_FROM_FILE)
        return body, {self.getJointInfo(body, i)[1].decode(): i for i in range(self.getNumJoints(body))}

    def picture(
        self, pinhole: Intrinsics, world_from_camera: Pose, **options: Any
    ) -> tuple[Pixels, NDArray[np.float32], NDArray[np.int32]]:
        """Colour with alpha, the depth buffer, and each pixel's body (-1 for none)."""
        width, height = pinhole.size
        # TinyRenderer samples a pixel at its corner and flips the rows, hence `cx` and `cy + 1` with no half pixel.
        projection = np.array([
            [2 * pinhole.fx / width, 0, 1 - 2 * pinhole.cx / width, 0],
            [0, 2 * pinhole.fy / height, 2 * (pinhole.cy + 1) / height - 1, 0],
            [0, 0, (FAR + NEAR) / (NEAR - FAR), 2 * FAR * NEAR / (NEAR - FAR)],
            [0, 0, -1, 0],
        ])  # fmt: skip
        view = np.diag([1, -1, -1, 1]) @ world_from_camera.inverse().matrix
        matrices = view.T.ravel().tolist(), projection.T.ravel().tolist()
        _, _, rgba, depth, bodies = self.getCameraImage(
            width, height, *matrices, renderer=self.ER_TINY_RENDERER, **options
        )
        # A pybullet that was built without NumPy returns flat tuples.
        return (
            np.asarray(rgba, np.uint8).reshape(height, width, 4),
            np.asarray(depth, np.float32).reshape(height, width),
            np.asarray(bodies, np.int32).reshape(height, width),
        )


class DrawnRobot:
    """A robot that is only looked at: it collides with nothing, and is put where it should be."""

    def __init__(self, bullet: Bullet, robot: Robot, tolerance: float | None) -> None:
        self._bullet, self.robot = bullet, robot
        self.body, self._joints = bullet.load(robot.name, links_with_obj_meshes(robot, tolerance))

    def pose(self, state: RobotState, world_from_base: Pose) -> None:
        positions = self.robot.joint_positions(state)
        indices, values = [self._joints[name] for name in positions], [[value] for value in positions.values()]
        self._bullet.resetBasePositionAndOrientation(self.body, world_from_base.translation, world_from_base.quat_xyzw)
        self._bullet.resetJointStatesMultiDof(self.body, indices, values)
