"""A rig's camera: where its frames come from, and its calibration."""

from pydantic import Field

from shadow_core.cameras import Extrinsics, Intrinsics, Side
from shadow_core.config import Config


class RigCamera(Config):
    driver: str  # `sim`, a real camera's driver, or `external` for a node that the lab runs itself
    size: tuple[Side, Side] = (640, 480)
    fps: float = Field(30.0, gt=0, le=240)
    image_topic: str | None = None  # NAME/image_raw by default; camera_info is its sibling
    intrinsics: Intrinsics | None = None  # by default the driver's own, from camera_info
    extrinsics: Extrinsics | None = None  # absent until the camera is calibrated
