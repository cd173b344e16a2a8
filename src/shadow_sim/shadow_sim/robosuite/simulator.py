"""robosuite, behind the interface that all simulators share. Robots and rigs need only its files."""

import gc
from importlib.metadata import version
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

from shadow_core.cameras import Intrinsics
from shadow_core.errors import ConfigError
from shadow_core.limits import Box
from shadow_core.poses import Pose
from shadow_core.rig import Rig
from shadow_core.specs import ROBOSUITE, RobotSpec
from shadow_sim.rigs import sim_rig
from shadow_sim.robosuite.tasks import BASE_HEIGHT, START, find_task

if TYPE_CHECKING:
    from shadow_sim.robosuite.scene import RobosuiteScene

VERSIONS = {"robosuite": "1.5.", "mujoco": "3.3.", "termcolor": ""}
_SET_UP = "Run `make robosuite`, and then this command as .venv-robosuite/bin/shadow."
# Its tasks press on things, and its own controller refuses nothing.
_LIMITS = {"max_force": 150.0, "goal_tolerance": 0.02, "finger_clearance": -0.02, "turn_speed": 1.0}


def missing() -> str:
    """Why robosuite cannot run in this environment; empty if it can."""
    for package, wanted in VERSIONS.items():
        if not (find_spec(package) and version(package).startswith(wanted)):
            return f"The robosuite simulator needs {package} {wanted and wanted + 'x'}".strip() + f". {_SET_UP}"
    return ""


class Robosuite:
    def require_installed(self) -> None:
        if fault := missing():
            raise ConfigError(fault)

    def robot(self, name: str) -> RobotSpec:
        if not find_spec("robosuite"):
            raise ConfigError(missing())
        return RobotSpec.named(name if Path(name).suffix else ROBOSUITE + name.removeprefix(ROBOSUITE))

    def rig(self, robot: RobotSpec, task: str, source_from_base: Pose, intrinsics: Intrinsics) -> Rig:
        found, own = find_task(task), self.robot(robot.name)
        if robot.replace(arm=robot.arm.replace(rest=own.arm.rest)) != own:
            raise ConfigError(
                f"This {robot.name} is not robosuite's model of it, which is named {ROBOSUITE}{robot.name}."
                " A policy runs in robosuite only if it was trained on its models."
            )
        base_from_source, table = source_from_base.inverse(), found.table - BASE_HEIGHT
        base_from_camera = base_from_source @ found.world_from_source.inverse() @ found.world_from_camera
        corners = base_from_source.apply(list(product((0.15, 0.9), (-0.55, 0.65), (table, 0.5)))).round(3)
        workspace = Box(lower=corners.min(axis=0).tolist(), upper=corners.max(axis=0).tolist())
        rig = sim_rig(robot, intrinsics=intrinsics)
        camera = rig.cameras["camera"]
        extrinsics = rig.extrinsics("camera").replace(**base_from_camera.to_fields())
        return rig.replace(
            limits=rig.limits.replace(workspace=workspace, table=workspace.lower[2], **_LIMITS),
            start=base_from_source @ START.base_from_tool,
            cameras={"camera": camera.replace(extrinsics=extrinsics)},
        )

    def open(self, rig: Rig, task: str) -> "RobosuiteScene":
        self.require_installed()
        from shadow_sim.robosuite.scene import RobosuiteScene

        gc.collect()  # an earlier scene's hundreds of megabytes hang on cycles, and the collector counts only objects
        return RobosuiteScene(rig, find_task(task))
