"""All that decides what a policy sees. A checkpoint stores it, so that deployment edits as training did."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shadow_core.cameras import Camera, Side
from shadow_core.config import Config
from shadow_core.errors import unknown
from shadow_core.poses import Pose
from shadow_core.specs import RobotSpec

Method = Literal["shadow", "naive", "black_only", "mirage"]
Channel = Annotated[int, Field(ge=0, le=255)]
Shades = Annotated[tuple[float, ...], Field(min_length=27, max_length=27)]  # see `Likeness`


class PlacedRobot(Config):
    robot: RobotSpec
    source_from_base: Pose = Pose()


class EditSettings(Config):
    method: Method = "shadow"
    size: tuple[Side, Side] = (84, 84)  # width and height; frames are undistorted, centre-cropped to fit, and resized
    margin: int | None = Field(None, ge=0, le=200)  # camera pixels; by default 3 for every 480 rows, rounded up
    colour: tuple[Channel, Channel, Channel] = (0, 0, 0)
    depth: tuple[str, ...] = ()  # the cameras whose depth keeps what is in front of a robot visible
    depth_tolerance: float = Field(0.03, gt=0, le=1)  # metres by which it must be in front, of all within as many
    appearance: dict[str, Shades] = {}  # for `mirage`: how each part of the source looked in the demonstrations
    source: RobotSpec
    targets: tuple[PlacedRobot, ...] = ()
    cameras: dict[str, Camera] = Field(min_length=1)  # as calibrated on the source; the first is the scene camera
    placement_tolerance: tuple[float, float] = (0.05, 0.1)  # metres and radians from a trained base placement

    @model_validator(mode="after")
    def _names_its_cameras(self) -> Self:
        for name in set(self.depth) - set(self.cameras):
            raise ValueError("depth: " + unknown("camera", name, self.cameras))
        return self

    @property
    def needs_depth(self) -> tuple[str, ...]:
        """The cameras whose depth this method reads."""
        return () if self.method == "naive" else self.depth

    @property
    def robots(self) -> tuple[PlacedRobot, ...]:
        """The source, then the targets."""
        return PlacedRobot(robot=self.source), *self.targets
