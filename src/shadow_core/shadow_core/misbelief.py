"""What a calibration may have got wrong. Training draws one for each sample, so that a policy comes to expect it."""

from dataclasses import dataclass

from shadow_core.cameras import Intrinsics
from shadow_core.poses import Floats, Pose


@dataclass(frozen=True, eq=False)
class Misbelief:
    """It moves the paint alone: neither the picture, nor the tool pose that an observation reports."""

    believed_from_camera: Pose  # of every camera's optical frame
    zoom: float  # a factor on the focal lengths
    shift: tuple[float, float]  # of the principal point, in focal lengths
    joints: Floats  # added to the real arm's
    bases: tuple[Pose, ...]  # base_from_believed, for each of the settings' robots; the real one's is not used
    swivels: tuple[float, ...]  # metres by which each of those robots' elbows stands aside; likewise

    def lens(self, pinhole: Intrinsics) -> Intrinsics:
        centre = {"cx": pinhole.cx + self.shift[0] * pinhole.fx, "cy": pinhole.cy + self.shift[1] * pinhole.fy}
        return pinhole.model_copy(update={"fx": pinhole.fx * self.zoom, "fy": pinhole.fy * self.zoom} | centre)
