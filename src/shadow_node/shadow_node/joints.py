"""A robot's state from `joint_states`, where a lab's drivers may send the arm and the gripper apart."""

from sensor_msgs.msg import JointState

from shadow_core.robot import Robot, RobotState


class JointReader:
    def __init__(self, robot: Robot) -> None:
        self._robot = robot
        self._gripper: dict[str, float] = {}

    def read(self, msg: JointState) -> RobotState | None:
        """The state at a message of the arm's, with the gripper as last heard. None for any other message."""
        robot, positions = self._robot, dict(zip(msg.name, msg.position, strict=False))
        ours = {name: positions[theirs] for theirs, name in robot.match_joints(list(positions)).items()}
        if robot.gripper_joint in ours:
            self._gripper = {robot.gripper_joint: ours[robot.gripper_joint]}
        return robot.state_from(ours | self._gripper) if robot.joint_names[0] in ours else None
