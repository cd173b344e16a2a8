"""What a controller tells its owner, and how the owner stops it."""

import enum
from dataclasses import dataclass

from shadow_bridge.drivers import ArmState, GripperState
from shadow_core.errors import ShadowError
from shadow_core.poses import ToolTarget
from shadow_core.robot import RobotState


class Mode(enum.IntEnum):
    """Numbered as in BridgeStatus."""

    IDLE = 0
    STARTED = 1
    FAULT = 2


class Stopped(ShadowError):
    """A move ended early, or could not begin."""


@dataclass(frozen=True)
class Measured:
    arm: ArmState
    gripper: GripperState

    @property
    def robot(self) -> RobotState:
        return RobotState(self.arm.joints, self.gripper.width)


class Supervisor:
    """The controller calls these from its own thread."""

    def measured(self, state: Measured) -> None: ...

    def accepted(self, target: ToolTarget, stamp: int) -> None:
        """A goal or a sample has passed the guard. Homing is not reported."""

    def changed(self, mode: Mode, cause: str) -> None: ...

    def check(self, state: Measured) -> None:
        """Called before and during all motion. Raises a ShadowError to stop it."""
