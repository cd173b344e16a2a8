"""A robot's outline as points on its meshes, so that a fit knows how each of them moves."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.poses import Floats, Pose
from shadow_core.robot import Robot, RobotState
from shadow_core.silhouettes import make_renderer
from shadow_core.silhouettes.meshes import MASK_TOLERANCE, robot_shapes
from shadow_core.silhouettes.shapes import EDGE, FACE, VERTEX

_NEAREST = 0.05  # metres; an edge closer to the camera is left out
_SPACING = 1.5  # pixels between points
_FINER = 2  # times, the silhouette that tells an outer edge from one just inside it
_PROBES = np.array([-2.0, -0.5, 0.5, 2.0])  # pixels along a normal: two must be on the robot, and two beside it


@dataclass(frozen=True, eq=False)
class Outline:
    points: Floats  # (n, 3), in the base frame
    normals: Floats  # (n, 2), in the picture, pointing away from the robot
    links: NDArray[np.int64]  # (n,)


class Model:
    def __init__(self, robot: Robot) -> None:
        self.robot, self._renderer = robot, make_renderer("numba", [robot])
        self._shapes = robot_shapes(robot, MASK_TOLERANCE)

    def silhouette(self, pinhole: Intrinsics, state: RobotState, camera_from_base: Pose) -> Pixels:
        return self._renderer.render(pinhole, [(state, camera_from_base)])

    def outline(self, pinhole: Intrinsics, state: RobotState, camera_from_base: Pose) -> Outline:
        """Evenly spaced along the border of the silhouette, but for parts and gaps too thin for this camera."""
        ends, links = self._folds(state, camera_from_base)
        pixels = project(pinhole, ends)
        along = pixels[:, 1] - pixels[:, 0]
        lengths = np.hypot(along[:, 0], along[:, 1])
        reach = np.concatenate([[0.0], np.cumsum(lengths)])
        marks = np.arange(_SPACING / 2, reach[-1], _SPACING)
        edge = np.searchsorted(reach, marks) - 1
        share = ((marks - reach[edge]) / lengths[edge])[:, None]
        points = ends[edge, 0] * (1 - share) + ends[edge, 1] * share
        normals = along[edge, ::-1] * (1, -1) / lengths[edge, None]

        fine = pinhole.resized(_FINER * pinhole.width, _FINER * pinhole.height)
        probes = np.rint(project(fine, points) + _FINER * _PROBES[:, None, None] * normals).astype(np.int64)
        x, y = probes[..., 0], probes[..., 1]
        on = self.silhouette(fine, state, camera_from_base)[y.clip(0, fine.height - 1), x.clip(0, fine.width - 1)] > 0
        seen = ((x >= 0) & (x < fine.width) & (y >= 0) & (y < fine.height)).all(axis=0)
        keep = seen & (on[0] == on[1]) & (on[1] != on[2]) & (on[2] == on[3])
        outward = np.where(on[1, keep, None], normals[keep], -normals[keep])
        return Outline(camera_from_base.inverse().apply(points[keep]), outward, links[edge[keep]])

    def motion(self, outline: Outline, state: RobotState, moved: RobotState) -> Floats:
        """How far each point goes, in the base frame, when the robot goes from `state` to `moved`."""
        change = (self.robot.link_poses(moved) @ np.linalg.inv(self.robot.link_poses(state)))[outline.links]
        return np.einsum("nij,nj->ni", change[:, :3, :3], outline.points) + change[:, :3, 3] - outline.points

    def _folds(self, state: RobotState, camera_from_base: Pose) -> tuple[Floats, NDArray[np.int64]]:
        """The edges at which a surface turns away from the camera, (n, 2, 3) in its frame, and their links."""
        camera_from_links = camera_from_base.matrix @ self.robot.link_poses(state)
        eyes = np.linalg.inv(camera_from_links)[:, :, 3].astype(np.float32)
        shapes, found, links = self._shapes, [], []
        for link, begin, end in zip(shapes.link, shapes.first[:-1], shapes.first[1:], strict=True):
            facing = np.append(eyes[link] @ shapes.planes[:, begin[FACE] : end[FACE]] > 0, -1)  # a rim always folds
            sides = facing.take(shapes.edge_faces[begin[EDGE] : end[EDGE]])
            ends, pose = shapes.edge_ends[begin[EDGE] : end[EDGE]][sides[:, 0] != sides[:, 1]], camera_from_links[link]
            found.append(
                shapes.vertices[:, begin[VERTEX] + ends.ravel().astype(np.int64)].T @ pose[:3, :3].T + pose[:3, 3]
            )
            links.append(np.full(len(ends), link))
        edges = np.concatenate(found).reshape(-1, 2, 3)
        ahead = np.minimum(edges[:, 0, 2], edges[:, 1, 2]) > _NEAREST
        return edges[ahead], np.concatenate(links)[ahead]


model_of = cache(Model)


def project(pinhole: Intrinsics, points: Floats) -> Floats:
    """Pixels of points in the optical frame. Far quicker than `Intrinsics.project`, as it knows no distortion."""
    return points[..., :2] / points[..., 2:] * (pinhole.fx, pinhole.fy) + (pinhole.cx, pinhole.cy)
