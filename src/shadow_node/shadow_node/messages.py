"""Between ROS messages and Shadow's own types. Stamps are whole nanoseconds."""

import array

import geometry_msgs.msg
import numpy as np
from builtin_interfaces.msg import Time
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Header

from shadow_core.cameras import Depth, Intrinsics, Pixels
from shadow_core.encodings import depth_from_raw, rgb_from_raw
from shadow_core.poses import Pose
from shadow_core.robot import Robot, RobotState


def stamp_from_msg(stamp: Time) -> int:
    return stamp.sec * 1_000_000_000 + stamp.nanosec


def msg_from_stamp(stamp: int) -> Time:
    return Time(sec=stamp // 1_000_000_000, nanosec=stamp % 1_000_000_000)


def make_header(stamp: int, frame: str) -> Header:
    return Header(stamp=msg_from_stamp(stamp), frame_id=frame)


def pose_from_msg(msg: geometry_msgs.msg.Pose) -> Pose:
    """Raises ValueError for a quaternion of length zero. The guard looks at a goal's numbers before this does."""
    p, q = msg.position, msg.orientation
    return Pose.from_quat((p.x, p.y, p.z), (q.x, q.y, q.z, q.w))


def msg_from_pose(pose: Pose) -> geometry_msgs.msg.Pose:
    msg = geometry_msgs.msg.Pose()
    p, q = msg.position, msg.orientation
    p.x, p.y, p.z = pose.translation.tolist()
    q.x, q.y, q.z, q.w = pose.quat_xyzw.tolist()
    return msg


def rgb_from_msg(msg: Image) -> Pixels:
    return rgb_from_raw(msg.data, msg.encoding, msg.width, msg.height, msg.step)


def depth_from_msg(msg: Image) -> Depth:
    return depth_from_raw(msg.data, msg.encoding, msg.width, msg.height, msg.step, bool(msg.is_bigendian))


def msg_from_image(pixels: np.ndarray, header: Header, encoding: str = "rgb8") -> Image:
    pixels = np.ascontiguousarray(pixels)
    msg = Image(header=header, height=pixels.shape[0], width=pixels.shape[1], encoding=encoding, step=pixels.strides[0])
    data = array.array("B")  # the one type that the message takes without checking each element
    data.frombytes(pixels.data.cast("B"))
    msg.data = data
    return msg


def intrinsics_from_msg(msg: CameraInfo) -> Intrinsics:
    return Intrinsics.from_ros(msg.width, msg.height, msg.k.tolist(), msg.distortion_model, msg.d, "camera_info")


def msg_from_intrinsics(intrinsics: Intrinsics, header: Header) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=intrinsics.width,
        height=intrinsics.height,
        distortion_model=intrinsics.model,
        d=list(intrinsics.distortion or [0.0] * 5),
        k=intrinsics.matrix.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack([intrinsics.matrix, np.zeros(3)]).ravel(),
    )


def msg_from_state(robot: Robot, state: RobotState, stamp: int) -> JointState:
    """The arm's joints and the gripper's leading one."""
    positions = robot.joint_positions(state)
    names = [*robot.joint_names, *filter(None, [robot.gripper_joint])]
    return JointState(header=make_header(stamp, ""), name=names, position=[positions[name] for name in names])
