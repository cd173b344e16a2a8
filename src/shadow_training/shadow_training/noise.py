"""Training that expects error: what to get wrong in each sample, and by how much."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from shadow_core.cameras import Pixels
from shadow_core.config import Config
from shadow_core.misbelief import Misbelief
from shadow_core.poses import Floats, Pose

# The bounds catch millimetres and degrees.
Metres = Annotated[float, Field(ge=0, le=0.2)]
Radians = Annotated[float, Field(ge=0, le=0.5)]
Share = Annotated[float, Field(ge=0, le=0.5)]


class Noise(Config):
    """Standard deviations, for each axis. A sample's frames share one draw, as they would share one calibration."""

    samples: Annotated[float, Field(ge=0, le=1)] = 0.5  # the share that is disturbed; 0 turns all noise off
    camera: tuple[Metres, Radians] = (0.003, 0.005)
    lens: Share = 0.003  # of the focal length, for it and for the principal point
    joints: Radians = 0.003
    base: tuple[Metres, Radians] = (0.015, 0.03)  # of each virtual robot, in the table's plane
    elbow: Metres = 0.04  # of each virtual robot that has a joint to spare
    brightness: Share = 0.1
    contrast: Share = 0.1
    colour: Share = 0.03  # of each channel's gain

    def draw(self, random: np.random.Generator, joints: int, robots: int) -> "Disturbance | None":
        """For one sample of a real arm with that many `joints`, among that many `robots`."""
        if random.random() >= self.samples:
            return None
        normal = random.normal
        bases = normal(0, (self.base[0], self.base[0], 0, 0, 0, self.base[1]), (robots, 6))
        zoom, across, down = normal(0, self.lens, 3)
        wrong = Misbelief(
            believed_from_camera=_pose(normal(0, np.repeat(self.camera, 3))),
            zoom=1 + zoom,
            shift=(across, down),
            joints=normal(0, self.joints, joints),
            bases=tuple(map(_pose, bases)),
            swivels=tuple(normal(0, self.elbow, robots)),
        )
        gains, contrast = np.exp(normal(normal(0, self.brightness), self.colour, 3)), np.exp(normal(0, self.contrast))
        return Disturbance(wrong, np.column_stack([np.diag(gains * contrast), gains * (1 - contrast) * 128]))


NO_NOISE = Noise(samples=0)


def _pose(twist: Floats) -> Pose:
    return Pose.from_rotation(twist[:3], cv2.Rodrigues(twist[3:])[0])  # in a tenth of SciPy's time


@dataclass(frozen=True, eq=False)
class Disturbance:
    wrong: Misbelief
    light: Floats  # (3, 4): an affine map of RGB

    def relit(self, picture: Pixels) -> Pixels:
        """A new picture. The paint goes on afterwards, so it keeps its colour."""
        return np.asarray(cv2.transform(picture, self.light))
