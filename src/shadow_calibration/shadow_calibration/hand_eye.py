"""A camera's pose from a board: one that the tool holds before a fixed camera, or one that lies before a wrist camera.

Either way `camera_from_board = camera_from_parent @ parent_from_holder @ holder_from_board`, where the joints give the
middle one. The holder is the flange for a fixed camera, and the base for one on the arm.

SciPy is imported where it is used, so that `shadow calibrate refine` does not wait for it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from shadow_calibration.board import Board, Corners
from shadow_calibration.shots import CalibrationError, Shot
from shadow_calibration.uncertainty import covariance_of, metres_at
from shadow_core.cameras import Extrinsics, Intrinsics
from shadow_core.poses import Floats, Pose
from shadow_core.robot import Robot, RobotState

FEWEST_POSES = 6
LEAST_TURN = math.radians(5)  # root mean square, about the axis that the poses turn about second most
MOST_RESIDUAL = 0.004  # metres at the board
MOST_METRES = 0.01  # of uncertainty
MOST_STRETCH = 0.05  # by which the board may seem to differ from its stated size
_OUTLIER_TIMES, _OUTLIER_PIXELS = 4.0, 1.5  # a pose is left out beyond both: times the median residual, and pixels


@dataclass(frozen=True, eq=False)
class Sighting:
    shot: Shot
    corners: Corners


@dataclass(frozen=True, eq=False)
class HandEye:
    extrinsics: Extrinsics
    sightings: tuple[Sighting, ...]
    predicted: tuple[Floats, ...]  # where the fit puts each sighting's corners
    left_out: tuple[str, ...]
    pixels: float  # the residual, as a root mean square
    residual: float  # the same in metres, at the board's distance
    metres: float  # two standard errors of where the pose puts the board
    stretch: float  # the board's size by the robot's motion, over its stated size
    board: Board

    @property
    def doubt(self) -> str:
        """Why the result must not be used, and the remedy; empty if it may be."""
        if self.residual > MOST_RESIDUAL:
            return (
                f"The corners lie {self.residual * 1000:.1f} mm ({self.pixels:.1f} px) from where the best fit puts"
                f" them, and the limit is {MOST_RESIDUAL * 1000:g} mm. The board must be flat and must not slip: on the"
                " tool for a fixed camera, on the table for one on the arm (--wrist). Check the intrinsics too."
            )
        if self.metres > MOST_METRES:
            return (
                f"The poses vary too little: they hold the camera only to within {self.metres * 1000:.0f} mm, and the"
                f" limit is {MOST_METRES * 1000:g}. Move the tool farther between them, and tilt it more."
            )
        if abs(self.stretch - 1) > MOST_STRETCH:
            stated = self.board.square
            return (
                f"By the robot's motion a square is {stated * self.stretch * 1000:.1f} mm, not {stated * 1000:g}."
                " Measure one and give it as --square. If that was right, check the intrinsics."
            )
        return ""


def lack_of_variety(robot: Robot, states: Sequence[RobotState]) -> str:
    """What the poses lack, or nothing. Turns about one axis leave the camera free to slide along it."""
    from scipy.spatial.transform import Rotation

    if len(states) < FEWEST_POSES:
        return f"The board was seen in {len(states)} distinct poses at rest, and {FEWEST_POSES} are needed."
    tools = Rotation.from_matrix([robot.tool_pose(state.joints).rotation for state in states])
    turns = (tools * tools.mean().inv()).as_rotvec()
    second = np.linalg.svd(turns, compute_uv=False)[1] / math.sqrt(len(states))
    if second < LEAST_TURN:
        return (
            f"The poses vary too little: about its second axis the tool turns by {math.degrees(second):.1f} degrees,"
            f" and {math.degrees(LEAST_TURN):g} are needed. Tilt it by 20 degrees or more, both forwards and sideways."
        )
    return ""


def calibrate(
    sightings: Sequence[Sighting], robot: Robot, intrinsics: Intrinsics, board: Board, parent: str, child: str
) -> HandEye:
    """The camera sits on the link `parent`. Up to a fifth of the poses are left out, if the others contradict them."""
    holder = robot.flange_frame if robot.is_fixed(parent) else robot.base_frame
    kept, left_out = list(sightings), list[str]()
    while True:
        states = [sighting.shot.state for sighting in kept]
        if lack := lack_of_variety(robot, states):
            raise CalibrationError(lack)
        holders = [robot.link_pose(state, parent).inverse() @ robot.link_pose(state, holder) for state in states]
        fit = _Fit(holders, [sighting.corners for sighting in kept], intrinsics)
        errors = np.sqrt(2 * np.bincount(fit.frames, fit.misses**2) / np.bincount(fit.frames))
        spare = len(left_out) < len(sightings) // 5 and len(kept) > FEWEST_POSES
        if not spare or errors.max() < max(_OUTLIER_TIMES * float(np.median(errors)), _OUTLIER_PIXELS):
            break
        left_out.append(kept.pop(int(errors.argmax())).shot.name)

    points = fit.points(fit.solution)
    centres, pixels = np.array([own.mean(axis=0) for own in points]), math.sqrt(2 * np.mean(fit.misses**2))
    return HandEye(
        extrinsics=Extrinsics.from_pose(fit.camera_from_parent(fit.solution).inverse(), parent, child),
        sightings=tuple(kept),
        predicted=tuple(map(intrinsics.project, points)),
        left_out=tuple(left_out),
        pixels=pixels,
        residual=pixels * float(np.linalg.norm(centres, axis=1).mean()) / intrinsics.fx,
        metres=metres_at(covariance_of(fit.jacobian, fit.misses, np.ones(len(fit.misses)), fit.frames), centres),
        stretch=1 + float(fit.solution[12]),
        board=board,
    )


class _Fit:
    """Least squares on the corners' pixels. The board's size is fitted too, since printers scale."""

    def __init__(self, holders: Sequence[Pose], corners: Sequence[Corners], intrinsics: Intrinsics) -> None:
        from scipy.optimize import least_squares

        self._holders, self._corners = holders, corners
        boards = [_camera_from_board(found, intrinsics) for found in corners]
        self._camera_from_parent = _closed_form(holders, boards).inverse()
        guesses = [(self._camera_from_parent @ h).inverse() @ b for h, b in zip(holders, boards, strict=True)]
        self._holder_from_board = min(guesses, key=lambda a: sum(sum(a.distance_to(b)) for b in guesses))
        seen = np.vstack([found.pixels for found in corners])

        def misses(unknowns: Floats) -> Floats:
            return (intrinsics.project(np.vstack(self.points(unknowns))) - seen).ravel()

        result = least_squares(misses, np.zeros(13), loss="soft_l1", x_scale="jac", max_nfev=100)
        self.solution, self.misses, self.jacobian = result.x, result.fun, result.jac
        self.frames = np.repeat(np.arange(len(corners)), [found.pixels.size for found in corners])

    def camera_from_parent(self, unknowns: Floats) -> Pose:
        return Pose.from_rotvec(unknowns[:3], unknowns[3:6]) @ self._camera_from_parent

    def points(self, unknowns: Floats) -> list[Floats]:
        """Each sighting's corners, in the optical frame."""
        camera = self.camera_from_parent(unknowns)
        board = self._holder_from_board @ Pose.from_rotvec(unknowns[6:9], unknowns[9:12])
        return [
            (camera @ holder @ board).apply(found.on_board * (1 + unknowns[12]))
            for holder, found in zip(self._holders, self._corners, strict=True)
        ]


def _camera_from_board(corners: Corners, intrinsics: Intrinsics) -> Pose:
    pixels, matrix, distortion = (
        corners.pixels[:, None],
        intrinsics.matrix,
        np.array(intrinsics.distortion or [0.0] * 4),
    )
    undistort = cv2.fisheye.undistortPoints if intrinsics.model == "equidistant" else cv2.undistortPoints
    rays = undistort(pixels, matrix, distortion)
    _, rotvec, translation = cv2.solvePnP(corners.on_board, rays, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP)
    return Pose.from_rotvec(translation.ravel(), rotvec.ravel())


def _closed_form(holders: Sequence[Pose], boards: Sequence[Pose]) -> Pose:
    """parent_from_camera, from AX = XB over all pairs of poses. OpenCV 5.0 lacks `calibrateHandEye`."""
    from scipy.spatial.transform import Rotation

    pairs = list(combinations(range(len(holders)), 2))
    a, b = (np.array([(poses[i] @ poses[j].inverse()).matrix for i, j in pairs]) for poses in (holders, boards))
    # Sines, unlike rotation vectors, do not flip near half a turn.
    axes = (moves[:, (2, 0, 1), (1, 2, 0)] - moves[:, (1, 2, 0), (2, 0, 1)] for moves in (a, b))
    rotation = Rotation.align_vectors(*axes)[0].as_matrix()
    sides = (a[:, :3, :3] - np.eye(3)).reshape(-1, 3), (b[:, :3, 3] @ rotation.T - a[:, :3, 3]).ravel()
    return Pose.from_rotation(np.linalg.lstsq(*sides, rcond=None)[0], rotation)
