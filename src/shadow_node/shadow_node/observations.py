"""A policy's input on the wire."""

from std_msgs.msg import Header

import shadow_interfaces.msg
from shadow_core.edit import Observation
from shadow_core.poses import Pose, ToolTarget
from shadow_node.messages import msg_from_image, msg_from_pose, pose_from_msg, rgb_from_msg


def msg_from_observation(
    observation: Observation, header: Header, source_from_base: Pose, settings_digest: str
) -> shadow_interfaces.msg.Observation:
    return shadow_interfaces.msg.Observation(
        header=header,
        cameras=list(observation.images),
        images=[msg_from_image(image, header) for image in observation.images.values()],
        pose=msg_from_pose(observation.tool.base_from_tool),
        width=float(observation.tool.width),
        real_base=msg_from_pose(source_from_base),
        ik_error=float(observation.ik_error),
        settings_digest=settings_digest,
    )


def observation_from_msg(msg: shadow_interfaces.msg.Observation) -> Observation:
    images = {name: rgb_from_msg(image) for name, image in zip(msg.cameras, msg.images, strict=True)}
    return Observation(images, ToolTarget(pose_from_msg(msg.pose), msg.width), msg.ik_error)
