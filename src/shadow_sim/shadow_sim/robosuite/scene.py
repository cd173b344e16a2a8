"""One of robosuite's environments, with its own physics, placement and success check, on a lockstep clock."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from shadow_bridge.drivers import Devices
from shadow_core.errors import ConfigError
from shadow_core.placement import base_from_fixed_camera
from shadow_core.poses import Floats, Pose, ToolTarget
from shadow_core.rig import Rig
from shadow_core.robot import RobotState, load_robot
from shadow_sim.robosuite.drives import Arm, Gripper, stamp_of
from shadow_sim.robosuite.environments import make_environment, mujoco
from shadow_sim.robosuite.tasks import START, Task
from shadow_sim.robosuite.view import View
from shadow_sim.simulators import Sight
from shadow_sim.tasks import in_steps

_FALL_SECONDS = 0.2  # robosuite drops its objects from 1 cm
_STEPS_AT_ONCE = 10


class RobosuiteScene:
    def __init__(self, rig: Rig, task: Task) -> None:
        self._rig, self._task, self._cameras, self.robot = rig, task, rig.calibration(), load_robot(rig.robot)
        self.environment = make_environment(task, rig.robot)
        self.model, self.data = self.environment.sim.model._model, self.environment.sim.data._data
        base_from_camera = base_from_fixed_camera(rig.robot, next(iter(self._cameras.values())).extrinsics)
        self.world_from_base = task.world_from_camera @ base_from_camera.inverse()
        self._put("robot0_base", self.world_from_base)
        self._arm, self._gripper = Arm(self.model, self.data, self.robot), Gripper(self.model, self.data, self.robot)
        self.devices, self.solved = Devices(self._arm, self._gripper, self), False
        sizes = np.max([camera.intrinsics.size for camera in self._cameras.values()], axis=0)
        self._view = View(self.model, self.data, tuple(sizes.tolist()))
        self.reset(0)

    def reset(self, seed: int) -> None:
        # The environment's own generator also serves the robot, by its number of joints.
        random, samplers = np.random.default_rng(seed), [self.environment.placement_initializer]
        for sampler in samplers:
            sampler.rng = random
            samplers += getattr(sampler, "samplers", {}).values()
        if cube := getattr(self.environment, "cube", None):  # Lift draws its size whenever the model is rebuilt
            cube.size = random.uniform(0.020, 0.022, 3)
            self._resize(dict.fromkeys((*cube.contact_geoms, *cube.visual_geoms), cube.size))
        self.environment.reset()
        self._begin(self._rig.start or self.robot.tool_pose(self.robot.rest))

    def restore(
        self, joints: Mapping[str, Floats], bodies: Mapping[str, Pose], boxes: Mapping[str, Floats], tool: Pose
    ) -> None:
        """A recorded first moment: the objects' joints, the fixtures' places and the boxes' sizes, by name."""
        self.environment.reset()
        for index in range(self.model.njnt):
            if not (name := self.model.joint(index).name).startswith(("robot0_", "gripper0_")):
                if name not in joints or len(joints[name]) != len(self.data.joint(name).qpos):
                    raise ConfigError(f"Its model_file lacks the joint {name} of {self._task.environment}.")
                self.data.joint(name).qpos = joints[name]
        for name, pose in bodies.items():
            with suppress(KeyError):
                self._put(name, pose)
        self._resize(boxes)
        self._begin(tool)

    def now(self) -> int:
        return stamp_of(self.data)

    def sleep(self, seconds: float) -> None:
        steps = max(1, round(seconds / self.model.opt.timestep))
        for done in range(0, steps, _STEPS_AT_ONCE):
            for _ in range(count := min(_STEPS_AT_ONCE, steps - done)):
                self._arm.drive()
                self._gripper.drive()
                mujoco.mj_step(self.model, self.data)
            self._arm.sense(count * self.model.opt.timestep)
            self._gripper.sense()
        if steps > _STEPS_AT_ONCE or not (self._arm.moving or self._gripper.moving):  # once for each action
            getattr(self.environment, "_post_process", lambda: None)()  # Kitchen's stove follows its knob there
            self.solved = self.solved or bool(self.environment._check_success())

    def look(self) -> Sight:
        mujoco.mj_kinematics(self.model, self.data)  # a step leaves the bodies where they were before it
        state, frames, depths = RobotState(self._arm.state().joints, self._gripper.state().width), {}, {}
        for name, camera in self._cameras.items():
            base_from_camera = self.robot.link_pose(state, camera.extrinsics.parent_frame) @ camera.extrinsics.pose
            frames[name], depths[name] = self._view.render(camera.intrinsics, self.world_from_base @ base_from_camera)
        return Sight(
            self.now(), state, frames, {name: depths[name] for name in depths if self._rig.cameras[name].depth}
        )

    def demonstrate(self) -> list[ToolTarget]:
        if not self._task.expert:
            raise ConfigError(
                f"{self._task.environment} has no scripted expert. Replay MimicGen's demonstrations with"
                " `shadow import --replay-on`, or with `replay: FILE` in a grid."
            )
        places = {one.name: self.data.body(one.root_body).xpos.copy() for one in self.environment.model.mujoco_objects}
        waypoints = [goal.seen_from(self.world_from_base.inverse()) for goal in self._task.expert(places)]
        return in_steps(waypoints, self._start)

    def _begin(self, tool: Pose) -> None:
        state = RobotState(self.robot.reach(tool), min(START.width, self.robot.max_width))
        for name, position in list(self.robot.joint_positions(state).items())[len(state.joints) :]:
            self.data.joint(f"gripper0_right_{name}").qpos = position
        self._arm.place(state.joints)
        self._gripper.place(state.width)
        self._start, self.solved = tool, False
        mujoco.mj_forward(self.model, self.data)
        self._arm.sense(0.0)
        self.sleep(_FALL_SECONDS)

    def _put(self, body: str, pose: Pose) -> None:
        self.model.body(body).pos, self.model.body(body).quat = pose.translation, np.roll(pose.quat_xyzw, 1)

    def _resize(self, boxes: Mapping[str, Floats]) -> None:
        for name, half in boxes.items():
            with suppress(KeyError):
                geom = self.model.geom(name)
                geom.size, geom.rbound, self.model.geom_aabb[geom.id, 3:] = half, np.linalg.norm(half), half
