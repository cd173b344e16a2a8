"""Contact physics in PyBullet: a motor-driven arm, two friction pads, a table and blocks. Nothing is glued."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shadow_core.bullet import Bullet
from shadow_core.poses import Floats, Pose
from shadow_core.robot import Robot, RobotState
from shadow_core.urdf import Link, Visual
from shadow_sim.tasks import Block, BlockState

STEP_SECONDS = 1 / 120
PAD_SPEED = 0.12  # metres a second, each
_PAD = (0.022, 0.008, 0.042)  # it ends 12 mm past the tool frame
_TORQUE = 150.0


def _colliding_links(robot: Robot) -> list[Link]:
    """The arm's bare skeleton, and for any gripper a palm and two sliding pads."""
    by_name = {link.name: link for link in robot.links}
    chain = [by_name[robot.tool_frame]]
    while parent := chain[0].parent:
        chain.insert(0, by_name[parent])
    palm = Visual(Pose.from_quat((0, 0, -0.075)), "box", (0.05, 0.09, 0.05))
    links = [replace(link, visuals=(palm,) if link is chain[-1] else ()) for link in chain]
    for name, side in (("left_pad", 1.0), ("right_pad", -1.0)):
        pad = Visual(Pose.from_quat((0, side * _PAD[1] / 2, 0.012 - _PAD[2] / 2)), "box", _PAD)
        travel = (0.0, robot.max_width / 2)
        links.append(Link(name, (pad,), robot.tool_frame, name, "prismatic", axis=(0, side, 0), limits=travel))
    return links


class Physics:
    def __init__(self, robot: Robot, world_from_base: Pose, blocks: Sequence[Block]) -> None:
        self._bullet = bullet = Bullet()
        bullet.setGravity(0, 0, -9.81)
        bullet.setPhysicsEngineParameter(
            fixedTimeStep=STEP_SECONDS, numSolverIterations=30, deterministicOverlappingPairs=1
        )
        bullet.createMultiBody(0, bullet.createCollisionShape(bullet.GEOM_PLANE))

        self._body, joints = bullet.load(robot.name, _colliding_links(robot), "collision")
        bullet.resetBasePositionAndOrientation(self._body, world_from_base.translation, world_from_base.quat_xyzw)
        self._arm, self._pads = [joints[name] for name in robot.joint_names], [joints["left_pad"], joints["right_pad"]]
        for pad in self._pads:
            bullet.changeDynamics(
                self._body, pad, mass=0.1, lateralFriction=1.0, spinningFriction=0.005, frictionAnchor=1
            )
        # Without the gear, a held block would push both pads aside together.
        gear = bullet.createConstraint(
            self._body, self._pads[0], self._body, self._pads[1], bullet.JOINT_GEAR, (1, 0, 0), (0, 0, 0), (0, 0, 0)
        )
        bullet.changeConstraint(gear, gearRatio=-1, erp=0.1, maxForce=100)

        self._blocks = []
        for block in blocks:
            shape = bullet.createCollisionShape(**block.shape(bullet, "height"))
            self._blocks.append(bullet.createMultiBody(block.mass, shape))
            bullet.changeDynamics(self._blocks[-1], -1, lateralFriction=0.8)

    def reset(self, state: RobotState, world_from_blocks: Sequence[Pose]) -> None:
        bullet = self._bullet
        for joint, position in zip(self._arm + self._pads, [*state.joints, *[state.width / 2] * 2], strict=True):
            bullet.resetJointState(self._body, joint, position, 0.0)
        # By way of the sky, which drops the last episode's contacts, so that a seed alone decides this one.
        for i, block in enumerate(self._blocks):
            bullet.resetBasePositionAndOrientation(block, (0, i, 5), (0, 0, 0, 1))
        bullet.performCollisionDetection()
        for block, pose in zip(self._blocks, world_from_blocks, strict=True):
            bullet.resetBasePositionAndOrientation(block, pose.translation, pose.quat_xyzw)
        self.drive_arm(state.joints)
        self.drive_pads(state.width, 20.0)

    def drive_arm(self, joints: Floats) -> None:
        count = len(self._arm)
        self._bullet.setJointMotorControlArray(
            self._body,
            self._arm,
            self._bullet.POSITION_CONTROL,
            joints.tolist(),
            forces=[_TORQUE] * count,
            positionGains=[0.8] * count,
        )

    def drive_pads(self, width: float, force: float) -> None:
        for pad in self._pads:
            self._bullet.setJointMotorControl2(
                self._body,
                pad,
                self._bullet.POSITION_CONTROL,
                width / 2,
                force=force,
                maxVelocity=PAD_SPEED,
                positionGain=0.5,
            )

    def step(self) -> None:
        self._bullet.stepSimulation()

    def robot_state(self) -> RobotState:
        *arm, left, right = (joint[0] for joint in self._bullet.getJointStates(self._body, self._arm + self._pads))
        return RobotState(np.array(arm), max(0.0, left + right))

    def contact_force(self) -> float:
        """The net force of the surroundings on the gripper, in which the two pads' squeeze cancels."""
        x = y = z = 0.0
        for point in self._bullet.getContactPoints(self._body):
            for size, (dx, dy, dz) in ((point[9], point[7]), (point[10], point[11]), (point[12], point[13])):
                x, y, z = x + size * dx, y + size * dy, z + size * dz
        return (x * x + y * y + z * z) ** 0.5

    def block_states(self) -> tuple[BlockState, ...]:
        bullet = self._bullet
        return tuple(
            BlockState(
                Pose.from_quat(*bullet.getBasePositionAndOrientation(block)),
                held=any(point[8] < 0.001 for point in bullet.getContactPoints(self._body, block)),
                speed=float(np.linalg.norm(bullet.getBaseVelocity(block)[0])),
            )
            for block in self._blocks
        )
