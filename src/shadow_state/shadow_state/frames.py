"""The TF tree of the real robot, the virtual ones and the cameras, from the kinematics that the masks use."""

from dataclasses import dataclass

from shadow_core.edit import Stage
from shadow_core.poses import Pose
from shadow_core.rig import Rig
from shadow_core.robot import Robot, RobotState
from shadow_core.silhouettes.meshes import MASK_TOLERANCE, links_with_obj_meshes
from shadow_core.urdf import urdf_text


@dataclass(frozen=True)
class Edge:
    parent: str
    child: str
    parent_from_child: Pose


def static_edges(stage: Stage, rig: Rig) -> list[Edge]:
    """Fixed joints, the virtual bases, and each camera that another node does not already publish."""
    edges = []
    for index, (robot, real_from_base) in enumerate(zip(stage.robots, stage.real_from_bases, strict=True)):
        prefix = stage.prefix(index)
        if prefix:
            edges.append(Edge(stage.real.base_frame, prefix + robot.base_frame, real_from_base))
        fixed = [link for link in robot.links[1:] if link.kind == "fixed"]
        edges += [Edge(f"{prefix}{link.parent}", prefix + link.name, link.parent_from_joint) for link in fixed]
    ours = [camera.extrinsics for camera in rig.cameras.values() if camera.extrinsics and not camera.tf]
    return edges + [Edge(camera.parent_frame, camera.child_frame, camera.pose) for camera in ours]


def moving_edges(stage: Stage, state: RobotState) -> list[Edge]:
    edges = []
    for index, (robot, own) in enumerate(zip(stage.robots, stage.pose(state).states, strict=True)):
        prefix, poses = stage.prefix(index), robot.link_poses(own)
        for link, pose in zip(robot.links, poses, strict=True):
            if link.parent and link.kind != "fixed":
                parent_from_link = Pose(poses[robot.link_index(link.parent)]).inverse() @ Pose(pose)
                edges.append(Edge(prefix + link.parent, prefix + link.name, parent_from_link))
    return edges


def description(robot: Robot) -> str:
    """A URDF of the very meshes that the masks are drawn from."""
    return urdf_text(robot.name, links_with_obj_meshes(robot, MASK_TOLERANCE), lambda path: path.as_uri())
