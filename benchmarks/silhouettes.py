"""Our silhouettes against MuJoCo's segmentation, for robosuite's eight robots. It needs `make robosuite`.

The expert stacks, and before each step both draw the robot alone. Ours knows only the arm's joints and the width.
"""

import time
from itertools import product
from typing import Any

import numpy as np

from shadow_bridge.controller import Controller
from shadow_core.cameras import Pixels
from shadow_core.poses import Pose
from shadow_core.silhouettes import iou, make_renderer
from shadow_core.specs import shipped
from shadow_sim.rigs import sim_intrinsics
from shadow_sim.robosuite.simulator import Robosuite
from shadow_sim.tasks import EVAL_SEED

CAMERAS = ("agentview", "frontview")  # the gripper from near, and the whole arm
SIDE, EPISODES = 240, 2


class Segmentation:
    """robosuite's own rendering of a scene's robot, without its pedestal and with nothing in front of it."""

    def __init__(self, scene: Any) -> None:
        from robosuite.utils.binding_utils import MjRenderContextOffscreen

        self._scene, self._sim, model = scene, scene.environment.sim, scene.model
        self._context = MjRenderContextOffscreen(self._sim, device_id=-1)
        self._context.vopt.geomgroup[0] = self._context.vopt.sitegroup[:] = 0
        self._others = [not model.body(body).name.startswith(("robot0_", "gripper0_")) for body in model.geom_bodyid]

    def camera_from_base(self, name: str) -> Pose:
        camera = self._scene.data.camera(name)
        world_from_camera = Pose.from_rotation(camera.xpos, camera.xmat.reshape(3, 3) * (1, -1, -1))
        return world_from_camera.inverse() @ self._scene.world_from_base

    def mask(self, name: str, side: int) -> Pixels:
        groups = self._scene.model.geom_group
        before, groups[self._others] = groups.copy(), 0
        self._context.gl_ctx.make_current()
        found = self._sim.render(side, side, camera_name=name, segmentation=True)
        groups[:] = before
        return np.uint8(255) * (found[::-1, :, 1] >= 0)

    def close(self) -> None:
        """Now, or the garbage collector would free its buffers in whichever OpenGL context is current then."""
        self._context.gl_ctx.make_current()
        self._context.con.free()


def run(seed: int) -> list[dict[str, Any]]:
    simulator, lens, rows = Robosuite(), sim_intrinsics(SIDE, SIDE), []
    for arm, gripper in product(shipped("arm"), shipped("gripper")):
        rig = simulator.rig(simulator.robot(f"{arm}+{gripper}"), "stack", Pose(), sim_intrinsics(8, 8))
        scene = simulator.open(rig, "stack")
        controller, ours, theirs = (
            Controller(rig, scene.devices),
            make_renderer("numba", [scene.robot]),
            Segmentation(scene),
        )
        measured: dict[str, list[tuple[float, float, float]]] = {camera: [] for camera in CAMERAS}
        for episode in range(EPISODES):
            scene.reset(EVAL_SEED + EPISODES * seed + episode)
            controller.start()
            for goal in scene.demonstrate():
                state = scene.look().robot
                for camera, found in measured.items():
                    posed, began = [(state, theirs.camera_from_base(camera))], time.process_time()
                    mask, between = ours.render(lens, posed), time.process_time()
                    wanted, ended = theirs.mask(camera, SIDE), time.process_time()
                    found.append((iou(mask, wanted), 1000 * (between - began), 1000 * (ended - between)))
                controller.move(goal)
        for camera, found in measured.items():
            overlaps, our_ms, their_ms = np.transpose(found)
            rows.append({
                "case": f"{rig.robot.name}, {camera}",
                "iou": float(overlaps.mean()),
                "worst_iou": float(overlaps.min()),
                "frames": len(found),
                "ms": float(np.median(our_ms)),
                "baseline": "MuJoCo's segmentation",
                "baseline_ms": float(np.median(their_ms)),
            })  # fmt: skip
        theirs.close()
    return rows
