"""What a person's buttons and axes mean, and whether their dead-man switch counts as held. No ROS."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from shadow_core.config import Config
from shadow_core.errors import ConfigError, unknown
from shadow_core.files import share_dir
from shadow_core.poses import Floats

DIRECTIONS = ("x", "y", "z", "roll", "pitch", "yaw")
SILENCE = 0.25  # seconds without a message, after which a device counts as let go


class Direction(Config):
    """The sum of some axes and buttons, each as index: gain."""

    axes: dict[NonNegativeInt, float] = Field(default_factory=dict)
    buttons: dict[NonNegativeInt, float] = Field(default_factory=dict)

    def read(self, axes: Sequence[float], buttons: Sequence[int]) -> float:
        return sum(axes[i] * gain for i, gain in self.axes.items()) + sum(
            gain for i, gain in self.buttons.items() if buttons[i]
        )


class JoyMap(Config):
    """The layout of a `sensor_msgs/Joy`. The single numbers are buttons."""

    dead_man: NonNegativeInt  # nothing moves unless it is held
    clutch: NonNegativeInt | None = None  # while it is held the arm stays, and the gripper still answers
    close: NonNegativeInt
    open: NonNegativeInt  # the same as `close` for a button that toggles
    deadzone: float = Field(0.05, ge=0, lt=1)
    tracked: bool = False  # follow a pose instead of the directions
    scale: float = Field(1.0, gt=0, le=2)  # of a tracked hand's travel
    x: Direction = Direction()
    y: Direction = Direction()
    z: Direction = Direction()
    roll: Direction = Direction()
    pitch: Direction = Direction()
    yaw: Direction = Direction()

    @model_validator(mode="after")
    def _dead_man_has_one_job(self) -> Self:
        moving = [button for name in DIRECTIONS for button in getattr(self, name).buttons]
        if self.dead_man in (self.clutch, self.close, self.open, *moving):
            raise ValueError(f"button {self.dead_man} is the dead_man, and so can do nothing else")
        return self

    @classmethod
    def named(cls, name: str) -> Self:
        """A shipped layout, or the path of a YAML file."""
        if name.endswith((".yaml", ".yml")):
            return cls.load(name)
        shipped = {path.stem: path for path in sorted((share_dir() / "config/teleop").glob("*.yaml"))}
        if name not in shipped:
            raise ConfigError(unknown("joy layout", name, shipped) + " A path to a YAML works too.")
        return cls.load(shipped[name])


# What the console publishes on teleop/keys.
KEYBOARD = JoyMap(dead_man=0, close=1, open=2, **{name: Direction(axes={i: 1}) for i, name in enumerate(DIRECTIONS)})  # type: ignore[arg-type]


class Controls:
    """One device's latest state. Times are in seconds, on a steady clock.

    The dead-man counts only if it was pressed while the arm was ready to follow, and the device has been heard ever
    since. So neither a taped button nor a link that comes back sets the arm going.
    """

    def __init__(self, layout: JoyMap) -> None:
        self.layout = layout
        self.velocity: Floats = np.zeros(6)  # DIRECTIONS, each from -1 to 1
        self.clutched = False
        self.problem = ""
        self._heard = -math.inf
        self._held = self._armed = False
        self._gripper_buttons: set[int] = set()
        self._presses: set[int] = set()

    def hear(self, axes: Sequence[float], buttons: Sequence[int], now: float) -> None:
        layout = self.layout
        try:
            push = np.array([getattr(layout, name).read(axes, buttons) for name in DIRECTIONS])
            down = {button for button in (layout.close, layout.open) if buttons[button]}
            held, self.clutched = (
                bool(buttons[layout.dead_man]),
                layout.clutch is not None and bool(buttons[layout.clutch]),
            )
        except IndexError:
            self._drop(f"The device has {len(axes)} axes and {len(buttons)} buttons: too few for this `joy` layout.")
            return
        if not np.isfinite(push).all():
            self._drop(f"The device's axes are not finite: {list(axes)}.")
            return
        self._armed = not held or (self._armed and now - self._heard <= SILENCE)
        self._held, self._heard = held, now
        self.velocity = (
            np.sign(push) * (np.abs(push) - layout.deadzone).clip(0, 1 - layout.deadzone) / (1 - layout.deadzone)
        )
        self._presses |= down - self._gripper_buttons
        self._gripper_buttons = down
        self.problem = "" if self._armed else "Let go of the dead-man button, and press it again."

    def engaged(self, now: float, *, ready: bool) -> bool:
        """Ask at every tick, whether or not the arm is `ready` to follow."""
        if self._held and (not ready or now - self._heard > SILENCE):
            self._armed = False
        if not (engaged := self._held and self._armed):
            self._presses.clear()
        return engaged

    def grips(self, closed: bool) -> bool:
        """Whether the gripper should be closed, after the presses since the last call."""
        presses, self._presses = self._presses, set()
        return self.layout.open not in presses if closed else self.layout.close in presses

    def _drop(self, problem: str) -> None:
        self._held, self._armed, self.problem = False, False, problem
