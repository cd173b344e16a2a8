"""The guard's boxes, as RViz markers."""

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

from shadow_core.limits import Box, Limits
from shadow_core.poses import Pose
from shadow_node.messages import msg_from_pose


def limit_markers(limits: Limits, base_frame: str) -> MarkerArray:
    """The workspace in green, and keep-out boxes in red."""
    boxes = [(limits.workspace, (0.1, 0.8, 0.3, 0.12)), *((box, (0.9, 0.1, 0.1, 0.3)) for box in limits.keep_out)]
    return MarkerArray(markers=[_cube(index, box, rgba, base_frame) for index, (box, rgba) in enumerate(boxes)])


def _cube(index: int, box: Box, rgba: tuple[float, ...], frame: str) -> Marker:
    centre = Pose.from_quat(np.add(box.lower, box.upper) / 2)
    marker = Marker(ns="limits", id=index, type=Marker.CUBE, pose=msg_from_pose(centre), frame_locked=True)
    marker.header.frame_id = frame
    marker.scale.x, marker.scale.y, marker.scale.z = np.subtract(box.upper, box.lower).tolist()
    marker.color.r, marker.color.g, marker.color.b, marker.color.a = rgba
    return marker
