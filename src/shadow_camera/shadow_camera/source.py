"""What the camera node needs of a camera, real or simulated."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.errors import ShadowError


class CameraError(ShadowError):
    """A camera is absent, or does not give what the rig asks of it."""


@dataclass(frozen=True, eq=False)
class Frame:
    stamp: int  # capture time, in nanoseconds on the clock that stamps the joints
    rgb: Pixels
    intrinsics: Intrinsics | None  # None where the camera does not know its own
    depth_mm: NDArray[np.uint16] | None = None  # aligned to `rgb`; 0 where unknown


class FrameSource(Protocol):
    def read(self, timeout: float) -> Frame | None:
        """The next frame, or None if there was none in time."""
        ...

    def close(self) -> None: ...
