"""MuJoCo's picture of a robosuite scene, through any pinhole camera."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.errors import ConfigError
from shadow_core.poses import Pose
from shadow_sim.robosuite.environments import mujoco

_DRAWN, _HIDDEN = 1, 5  # groups of geoms


def _free(gl: Any, context: Any) -> None:
    gl.make_current()  # or MuJoCo would delete another view's buffers
    context.free()
    gl.free()


class View:
    def __init__(self, model: Any, data: Any, size: tuple[int, int]) -> None:
        """`size` is that of the largest picture."""
        self._model, self._data = model, data
        model.vis.global_.offwidth, model.vis.global_.offheight = size
        self._gl = mujoco.GLContext(*size)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        weakref.finalize(self, _free, self._gl, self._context)
        self._scene, self._options, self._camera = mujoco.MjvScene(model, 2000), mujoco.MjvOption(), mujoco.MjvCamera()
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, model.camera("agentview").id
        self._options.geomgroup[0] = self._options.sitegroup[:] = 0
        # The floor reflects a hundredth of the scene, for which MuJoCo would draw all of it twice.
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self._meshes = np.flatnonzero((model.geom_group == _DRAWN) & (model.geom_type == mujoco.mjtGeom.mjGEOM_MESH))

    def render(self, lens: Intrinsics, world_from_camera: Pose) -> tuple[Pixels, NDArray[np.uint16]]:
        """Colour, and depth in millimetres."""
        if lens.distorted:
            raise ConfigError("robosuite's cameras have no lens distortion. Evaluate this checkpoint in pybullet.")
        model, data, camera = self._model, self._data, self._camera.fixedcamid
        left, right = -(lens.cx + 0.5) / lens.fx, (lens.width - lens.cx - 0.5) / lens.fx
        top, bottom = -(lens.cy + 0.5) / lens.fy, (lens.height - lens.cy - 0.5) / lens.fy
        outwards = np.array([(-1, 0, left), (1, 0, -right), (0, -1, top), (0, 1, -bottom)])
        model.geom_group[self._meshes] = np.where(self._outside(outwards, world_from_camera), _HIDDEN, _DRAWN)
        data.cam_xpos[camera] = world_from_camera.translation
        data.cam_xmat[camera] = (world_from_camera.rotation * (1, -1, -1)).ravel()
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene)
        model.geom_group[self._meshes] = _DRAWN
        for eye in self._scene.camera:
            near, far = eye.frustum_near, eye.frustum_far
            eye.frustum_top, eye.frustum_bottom = -top * near, -bottom * near
            eye.frustum_center, eye.frustum_width = (right + left) / 2 * near, (right - left) / 2 * near

        window = mujoco.MjrRect(0, 0, *lens.size)
        rgb, buffer = np.empty((lens.height, lens.width, 3), np.uint8), np.empty(lens.size[::-1], np.float32)
        self._gl.make_current()
        mujoco.mjr_render(window, self._scene, self._context)
        mujoco.mjr_readPixels(rgb, buffer, window, self._context)
        metres = near / (1 - buffer[::-1].astype(float) * (1 - near / far))
        return rgb[::-1].copy(), np.where(metres < 65, np.rint(metres * 1000), 0).astype(np.uint16)

    def _outside(self, outwards: NDArray[np.float64], world_from_camera: Pose) -> NDArray[np.bool_]:
        """The meshes whose boxes lie beyond a side of the picture. MuJoCo would draw them, and they cast no shadow."""
        normals, boxes = outwards @ world_from_camera.rotation.T, self._model.geom_aabb[self._meshes]
        local = normals @ self._data.geom_xmat[self._meshes].reshape(-1, 3, 3)
        origins = (self._data.geom_xpos[self._meshes] - world_from_camera.translation) @ normals.T
        nearest = origins + (local * boxes[:, None, :3] - np.abs(local) * boxes[:, None, 3:]).sum(axis=2)
        return np.asarray((nearest > 0).any(axis=1))
