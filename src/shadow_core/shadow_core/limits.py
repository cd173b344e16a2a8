"""What the guard allows. Every limit is on by default; lengths are in the robot's base frame."""

from typing import Self

from pydantic import Field, model_validator

from shadow_core.config import Config
from shadow_core.poses import Point


class Box(Config):
    lower: Point
    upper: Point

    @model_validator(mode="after")
    def _has_volume(self) -> Self:
        if any(low >= high for low, high in zip(self.lower, self.upper, strict=True)):
            raise ValueError(f"lower {list(self.lower)} must be below upper {list(self.upper)} on every axis")
        return self


class Limits(Config):
    workspace: Box = Box(lower=(0.2, -0.4, 0.005), upper=(0.75, 0.4, 0.6))  # of the tool frame
    max_step: float = Field(0.1, gt=0, le=1)  # metres from the measured pose
    max_turn: float = Field(0.6, gt=0, le=3.15)  # radians from the measured pose
    speed: float = Field(0.1, gt=0, le=1)  # metres a second
    turn_speed: float = Field(0.5, gt=0, le=3.15)  # radians a second
