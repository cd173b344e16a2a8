"""A rig's camera: where its frames come from, and its calibration."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, field_validator, model_validator

from shadow_core.cameras import Extrinsics, Intrinsics, Side
from shadow_core.config import Config, FilePath
from shadow_core.errors import unknown

# The settings that only some drivers have. `external` is a camera node that the lab runs itself.
_DRIVER_SETTINGS = {
    "realsense": {"serial", "recording", "depth", "exposure", "white_balance"},
    "uvc": {"device", "exposure", "white_balance"},
    "external": {"depth"},
    "sim": {"depth"},
}
_RANGES = {"exposure": (0.0001, 1, "seconds"), "white_balance": (2000, 10000, "kelvin")}
MAX_DELAY = 0.5  # seconds


def _in_seconds(delay: float) -> float:
    if abs(delay) > MAX_DELAY:
        raise ValueError(f"{delay:g} is over {MAX_DELAY:g} s. Give seconds, not milliseconds")
    return delay


Delay = Annotated[float, AfterValidator(_in_seconds)]  # by which a frame's stamp is later than its capture


class TfFrames(Config):
    """Where a running TF tree has a camera's extrinsics."""

    parent_frame: str
    child_frame: str


class Exposure(Config):
    """What a driver set a camera to."""

    exposure: float | Literal["auto"]  # seconds
    white_balance: float | Literal["auto"]  # kelvin

    def __str__(self) -> str:
        return f"`exposure: {self.exposure}` and `white_balance: {self.white_balance}`"


class RigCamera(Config):
    driver: str
    size: tuple[Side, Side] = (640, 480)
    fps: float = Field(30.0, gt=0, le=240)
    serial: str | None = None  # needed where several RealSenses are plugged in
    recording: FilePath | None = None  # a RealSense recording, played in a loop in place of a camera
    device: str | None = None  # of a UVC camera, such as /dev/v4l/by-id/...
    depth: bool = False  # also publish depth, aligned to the colour image
    # Fixed by default: on `auto`, an arm's own colour changes the brightness of the whole picture, mask or no mask.
    exposure: float | Literal["auto"] = 0.015  # seconds
    white_balance: float | Literal["auto"] = 4600.0  # kelvin
    image_topic: str | None = None  # NAME/image_raw by default; camera_info is its sibling
    intrinsics: Intrinsics | None = None  # by default the driver's own, from camera_info
    extrinsics: Extrinsics | None = None  # absent until the camera is calibrated
    tf: TfFrames | None = None  # in place of `extrinsics`: looked up once, as the graph starts
    delay: Delay = 0.0  # taken off each frame's stamp; `shadow calibrate refine` measures it

    @property
    def set_exposure(self) -> Exposure | None:
        """None where Shadow does not set it: a lab's own camera node, a recording, the simulator."""
        known = "exposure" in _DRIVER_SETTINGS[self.driver] and not self.recording
        return Exposure(exposure=self.exposure, white_balance=self.white_balance) if known else None

    @field_validator("serial", mode="before")
    @classmethod
    def _as_printed(cls, serial: object) -> object:
        """YAML reads the twelve digits as a number, which loses a leading zero."""
        return f"{serial:012d}" if isinstance(serial, int) else serial

    @field_validator(*_RANGES, mode="before")
    @classmethod
    def _is_in_range(cls, value: object, field: ValidationInfo) -> object:
        low, high, unit = _RANGES[str(field.field_name)]
        if value != "auto" and not (isinstance(value, int | float) and low <= value <= high):
            raise ValueError(f"give {low:g} to {high:g} {unit}, or `auto`; not {value!r:.60}")
        return value

    @model_validator(mode="after")
    def _fits_its_driver(self) -> Self:
        if self.driver not in _DRIVER_SETTINGS:
            raise ValueError(unknown("camera driver", self.driver, _DRIVER_SETTINGS))
        for key in sorted(set().union(*_DRIVER_SETTINGS.values()) - _DRIVER_SETTINGS[self.driver]):
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"the {self.driver} driver has no `{key}`. Remove that line")
        if self.driver == "uvc" and not self.device:
            raise ValueError("a uvc camera needs a `device`. Choose one from /dev/v4l/by-id/")
        return self
