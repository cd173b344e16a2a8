"""robosuite's arm and gripper behind the real ones' interfaces. They act only through the model's own actuators."""

from typing import Any

import numpy as np

from shadow_bridge.drivers import ArmState, GripperState
from shadow_core.poses import Floats, Pose
from shadow_core.robot import Robot
from shadow_sim.motion import Motion
from shadow_sim.robosuite.environments import mujoco

STIFFNESS = 600.0  # of each joint, per second squared; four times that of robosuite's own controller
STROKE_SECONDS = 0.5  # robosuite's
_SETTLING_SECONDS = 0.3  # after this, what still trembles on something has arrived
_STILL = 0.03  # radians a second
_FORCE_SECONDS = 0.1  # the time constant of the force reading


def stamp_of(data: Any) -> int:
    return round(data.time * 1e9)


class Arm:
    """A computed-torque servo that follows a `Motion`. MuJoCo holds it to the motors' torque limits."""

    def __init__(self, model: Any, data: Any, robot: Robot) -> None:
        self._model, self._data, self._robot = model, data, robot
        self._own = slice(len(robot.rest))  # the arm's joints and motors come first
        self._gripper_bodies = [i for i in range(model.nbody) if model.body(i).name.startswith("gripper0_")]
        self._masses, self._seconds = np.zeros((model.nv, model.nv)), model.opt.timestep
        # MuJoCo lets a fixed base touch its own child, and on the Sawyer that friction locks the first joint.
        base = model.geom_bodyid == model.body_parentid[model.jnt_bodyid[0]]
        model.geom_contype[base] = model.geom_conaffinity[base] = 0
        self._motion: Motion | None = None
        self._settling = 0.0  # seconds left
        self.place(robot.rest)

    def place(self, joints: Floats) -> None:
        self._data.qpos[self._own] = self._set_point = joints
        self._velocity, self._force = np.zeros(len(joints)), 0.0
        self.stop()

    def drive(self) -> None:
        """Before each step of the physics."""
        data, own, wanted = self._data, self._own, 0.0
        error, velocity = self._set_point - data.qpos[own], self._velocity
        if self._motion:
            before, self._set_point = self._set_point, self._motion.advance(self._seconds)
            self._velocity = (self._set_point - before) / self._seconds
            wanted = (self._velocity - velocity) / self._seconds
            self._motion = None if self._motion.finished else self._motion
        else:
            self._velocity, self._settling = 0 * velocity, self._settling - self._seconds
        acceleration = wanted + STIFFNESS * error + 2 * STIFFNESS**0.5 * (velocity - data.qvel[own])
        data.ctrl[own] = self._masses[own, own] @ acceleration + data.qfrc_bias[own]

    def sense(self, seconds: float) -> None:
        """After that many seconds of steps."""
        mujoco.mj_fullM(self._model, self._masses, self._data.qM)
        force = float(np.linalg.norm(self._data.cfrc_ext[self._gripper_bodies, 3:].sum(axis=0)))
        self._force += min(1.0, seconds / _FORCE_SECONDS) * (force - self._force)
        if not self._motion and np.abs(self._data.qvel[self._own]).max() < _STILL:
            self._settling = 0.0

    @property
    def moving(self) -> bool:
        return self._settling > 0

    def state(self) -> ArmState:
        joints = self._data.qpos[self._own].copy()
        return ArmState(stamp_of(self._data), joints, self._robot.tool_pose(joints), self.moving, self._force)

    def move_tool(self, base_from_tool: Pose, speed: float, turn_speed: float) -> None:
        pace = self._motion.pace if self._motion else 0.0
        self._follow(Motion.linear(self._robot, self._set_point, base_from_tool, speed, turn_speed, pace))

    servo = move_tool

    def move_joints(self, joints: Floats, speed: float) -> None:
        self._follow(Motion.in_joints(self._set_point, joints, speed))

    def stop(self) -> None:
        self._follow(None)

    def reset_fault(self) -> None:
        """A simulated arm has no faults of its own."""

    def close(self) -> None:
        self.stop()

    def _follow(self, motion: Motion | None) -> None:
        self._motion, self._settling = motion, _SETTLING_SECONDS if motion else 0.0


class Gripper:
    """Ramps the two fingers' position servos, as robosuite does. Their force is the model's, whatever is asked."""

    def __init__(self, model: Any, data: Any, robot: Robot) -> None:
        self._data, self._robot, self._seconds = data, robot, model.opt.timestep
        self._own = slice(len(robot.rest), len(robot.rest) + 2)
        self._joints = model.jnt_qposadr[model.actuator_trnid[self._own, 0]]
        self._signs = np.sign(model.actuator_ctrlrange[self._own].sum(axis=1))
        self._stroke = sorted(model.actuator_ctrlrange[self._own][0], key=robot.width_at)  # closed, then open
        self._stride = np.ptp(self._stroke) * self._seconds / STROKE_SECONDS

    def place(self, width: float) -> None:
        self.move(width, 0.0)
        self._set_point, self._settling = self._goal, 0.0
        self._data.ctrl[self._own] = self._signs * self._set_point

    def drive(self) -> None:
        if self._set_point == self._goal:
            self._settling -= self._seconds
        else:
            self._set_point = min(max(self._goal, self._set_point - self._stride), self._set_point + self._stride)
            self._data.ctrl[self._own] = self._signs * self._set_point

    def sense(self) -> None:
        if self._set_point == self._goal and np.abs(self._data.qvel[self._joints]).max() < _STILL * np.ptp(
            self._stroke
        ):
            self._settling = 0.0

    @property
    def moving(self) -> bool:
        return self._settling > 0

    def state(self) -> GripperState:
        position = self._data.qpos[self._joints] @ self._signs / 2
        return GripperState(max(0.0, self._robot.width_at(position)), self.moving)

    def move(self, width: float, force: float) -> None:
        self._goal = float(np.interp(width, (0.0, self._robot.max_width), self._stroke))
        self._settling = _SETTLING_SECONDS

    def activate(self) -> None:
        """It is always ready."""

    def stop(self) -> None:
        """It keeps its grip, and stands still with the scene's clock."""

    def reset_fault(self) -> None:
        """It has no faults."""

    def close(self) -> None:
        """It holds nothing open."""
