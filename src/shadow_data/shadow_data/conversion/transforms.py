"""A camera's pose on the robot, through a chain of static transforms."""

import math
from collections import defaultdict, deque

from shadow_core.cameras import Extrinsics
from shadow_core.poses import Pose
from shadow_core.robot import Robot
from shadow_data.bags import types
from shadow_data.bags.recording import Recording
from shadow_data.bags.storage import BagError

_CAMERA_SIZE = 0.25  # metres; two frames further apart are not parts of one camera
Links = dict[str, dict[str, Pose]]  # links[a][b] is a_from_b


def static_links(recording: Recording) -> Links:
    """All of `/tf_static`, from every split. A frame keeps the parent that it was given last."""
    parents = {}
    for messages in recording.of_type(types.TRANSFORMS):
        for stamped in (transform for message in messages.decoded() for transform in message.transforms):
            parents[stamped.child_frame_id.lstrip("/")] = stamped.header.frame_id.lstrip("/"), stamped.transform
    links: Links = defaultdict(dict)
    for child, (parent, transform) in parents.items():
        t, q = transform.translation, transform.rotation
        if q.x**2 + q.y**2 + q.z**2 + q.w**2 > 0.25:
            links[parent][child] = Pose.from_quat((t.x, t.y, t.z), (q.x, q.y, q.z, q.w))
            links[child][parent] = links[parent][child].inverse()
    return links


def locate(links: Links, optical: str, given: Extrinsics | None, robot: Robot, prefix: str) -> Extrinsics | None:
    """The pose of the frame `optical` on a link of the robot. `given` replaces that part of the chain.

    A calibration often names the camera's body or a `world` frame; `links` then supply the rest.
    """
    ours = {prefix + link.name: link.name for link in robot.links} | {link.name: link.name for link in robot.links}
    if given is None:
        start, start_from_optical = optical, Pose()
    else:
        child_from_optical = _reachable(links, optical).get(given.child_frame, Pose())
        if (apart := math.hypot(*child_from_optical.translation)) > _CAMERA_SIZE:
            raise BagError(
                f"The extrinsics are those of '{given.child_frame}', which /tf_static puts {apart:.2f} m from the"
                f" images' frame, '{optical}'. Give that camera's --extrinsics, or correct their child_frame."
            )
        if given.parent_frame == ours.get(given.parent_frame) and child_from_optical == Pose():
            return given
        start, start_from_optical = given.parent_frame, given.pose @ child_from_optical
    for frame, frame_from_start in _reachable(links, start).items():
        if frame in ours:
            pose = frame_from_start @ start_from_optical
            return Extrinsics.from_pose(pose, ours[frame], optical or Extrinsics.model_fields["child_frame"].default)
    if given is None:
        return None
    raise BagError(
        f"The extrinsics' parent frame, '{given.parent_frame}', is no link of {robot.name}, and /tf_static does not"
        f" lead from it to one. Give the camera's pose in {robot.base_frame} with --extrinsics."
    )


def _reachable(links: Links, start: str) -> dict[str, Pose]:
    """frame_from_start for each connected frame, the nearest first."""
    found, queue = {start: Pose()}, deque([start])
    while queue:
        frame = queue.popleft()
        for neighbour in sorted(links.get(frame, {}).keys() - found.keys()):
            found[neighbour] = links[neighbour][frame] @ found[frame]
            queue.append(neighbour)
    return found
