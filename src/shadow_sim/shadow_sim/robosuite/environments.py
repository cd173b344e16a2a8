"""Imports MuJoCo and robosuite, and makes robosuite's and MimicGen's environments."""

import contextlib
import importlib
import io
import logging
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import numpy as np

from shadow_core.errors import ConfigError
from shadow_core.specs import RobotSpec
from shadow_sim.robosuite.tasks import Task

_ARMS = {"panda": "Panda", "ur5e": "UR5e", "iiwa": "IIWA", "sawyer": "Sawyer"}
_GRIPPERS = {"robotiq_2f85": "Robotiq85Gripper", "franka_hand": "PandaGripper"}


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Both libraries announce every optional part that they lack."""
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


os.environ.setdefault("MUJOCO_GL", "osmesa")
os.environ.setdefault("LP_NUM_THREADS", "0")  # OSMesa's threads cost more than they save on small pictures
try:
    with _quietly():
        mujoco, robosuite = map(importlib.import_module, ("mujoco", "robosuite"))
except (ImportError, AttributeError) as error:  # PyOpenGL's way of saying that a library is absent
    raise ConfigError(
        f"MuJoCo cannot render with MUJOCO_GL={os.environ['MUJOCO_GL']}: {error}. Run: apt install libosmesa6"
    ) from None


def make_environment(task: Task, robot: RobotSpec) -> Any:
    """Without observables, which nothing here reads, and without rebuilding the model at each reset."""
    assert robot.gripper
    with _quietly():
        if task.mimicgen:
            _register_mimicgen()
        if task.environment not in robosuite.ALL_ENVIRONMENTS:
            raise ConfigError(
                f"{task.environment} is MimicGen's, and Kitchen needs robosuite-task-zoo too. Clone them, and install"
                " each with `pip install --no-deps -e FOLDER`; see docs/robosuite.md."
            )
        return robosuite.make(
            task.environment,
            robots=_ARMS[robot.arm.name],
            gripper_types=_GRIPPERS[robot.gripper.name],
            has_renderer=False,
            has_offscreen_renderer=False,
            use_camera_obs=False,
            use_object_obs=False,
            hard_reset=False,
        )


@cache
def _register_mimicgen() -> None:
    """MimicGen was written for robosuite 1.4, so it gets the one base class that 1.5 has dropped."""
    from robosuite.environments.manipulation.manipulation_env import ManipulationEnv

    class SingleArmEnv(ManipulationEnv):
        def __init__(self, *, mount_types: str = "default", **settings: Any) -> None:
            self._setup_observables = dict  # none: they use what 1.5 has renamed
            super().__init__(**{"base_types": mount_types, **settings})

        def _initialize_sim(self, xml_string: str | None = None) -> None:
            super()._initialize_sim(xml_string)
            put = self.sim.data.set_joint_qpos  # Kitchen gives a hinge an array of one, which NumPy now refuses
            self.sim.data.set_joint_qpos = lambda name, value: put(name, np.squeeze(value))

    module = ModuleType("robosuite.environments.manipulation.single_arm_env")
    vars(module)["SingleArmEnv"] = SingleArmEnv
    sys.modules[module.__name__] = module
    if find_spec("mimicgen"):
        importlib.import_module("mimicgen")
