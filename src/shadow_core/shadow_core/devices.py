"""A rig's arm and gripper: which driver runs them, and how to reach them."""

from pydantic import Field

from shadow_core.config import Config
from shadow_core.poses import Point


class ArmDevice(Config):
    driver: str  # `sim`, or a real arm's driver
    address: str | None = None  # never a default; `robot_ip:=` overrides it


class GripperDevice(Config):
    driver: str
    force: float = Field(20.0, gt=0, le=250)  # newtons
    deadband: float = Field(0.004, ge=0, le=0.05)  # metres by which a width must change to be sent again


class Payload(Config):
    """All that hangs on the flange."""

    mass: float = Field(ge=0, le=30)  # kilograms
    centre: Point  # of mass, in the flange's frame
