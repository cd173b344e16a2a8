"""A rig's arm and gripper: which driver runs them, and how to reach them."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from shadow_core.config import Config
from shadow_core.errors import unknown
from shadow_core.poses import Point

ARM_DRIVERS = ("ur_rtde", "franky", "sim")
GRIPPER_DRIVERS = ("robotiq_urcap", "robotiq_modbus", "franka_hand", "sim")
Count = Annotated[int, Field(ge=0, le=255)]


class ArmDevice(Config):
    driver: str
    address: str | None = None  # never a default; `robot_ip:=` overrides it
    realtime: bool = True  # whether franky insists on real-time scheduling, as a real Franka needs

    @field_validator("driver")
    @classmethod
    def _is_known(cls, driver: str) -> str:
        if driver not in ARM_DRIVERS:
            raise ValueError(unknown("arm driver", driver, ARM_DRIVERS))
        return driver


class GripperDevice(Config):
    driver: str
    force: float = Field(20.0, gt=0, le=250)  # newtons
    deadband: float = Field(0.004, ge=0, le=0.05)  # metres by which a width must change to be sent again
    port: str | None = None  # of robotiq_modbus, such as /dev/serial/by-id/...
    counts: tuple[Count, Count] = (3, 228)  # the positions that a Robotiq reports when open and when closed

    @model_validator(mode="after")
    def _fits_its_driver(self) -> Self:
        if self.driver not in GRIPPER_DRIVERS:
            raise ValueError(unknown("gripper driver", self.driver, GRIPPER_DRIVERS))
        if self.driver == "robotiq_modbus" and not self.port:
            raise ValueError("robotiq_modbus needs a `port`. Choose one from /dev/serial/by-id/")
        if self.driver != "robotiq_modbus" and self.port:
            raise ValueError(f"the {self.driver} driver has no `port`. Remove that line")
        if self.counts[0] >= self.counts[1]:
            raise ValueError(f"counts {list(self.counts)} must rise from open to closed")
        return self


class Payload(Config):
    """All that hangs on the flange."""

    mass: float = Field(ge=0, le=30)  # kilograms
    centre: Point  # of mass, in the flange's frame
