"""What the cameras saw during the demonstrations, less the robot and all else that moved. A checkpoint keeps it."""

import base64
from collections.abc import Sequence
from typing import Self

import cv2
import numpy as np
from pydantic import Field, model_validator

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.config import Config
from shadow_core.poses import Floats
from shadow_core.rig_camera import Exposure

_SAME_LEVEL = 24  # of 255: a sample this near to a pixel's median shows the same thing
_STEADY_SHARE = 0.6
_LEAST_SAMPLES = 3


class Background(Config):
    """One fixed camera's."""

    pinhole: Intrinsics
    png: str = Field(repr=False)  # in base64; transparent where the background never showed steadily

    @model_validator(mode="after")
    def _is_a_picture(self) -> Self:
        self.pixels()
        return self

    @classmethod
    def of(cls, pinhole: Intrinsics, pictures: Sequence[Pixels], hidden: Sequence[Pixels]) -> Self:
        """The median of each pixel, over the pictures in which it is not hidden."""
        stack, shown = np.array(pictures), np.array(hidden) == 0
        # Under one light, or the median would have a seam wherever the robot hid some of the pictures.
        sparse, always = stack[:, ::4, ::4], shown[:, ::4, ::4].all(axis=0)
        usual = np.median(sparse, axis=0)[always]
        for picture, samples in zip(stack, sparse[:, always], strict=True):
            picture[:] = cv2.transform(picture, np.diag(1 / gains(samples, usual)))
        counts = shown.sum(axis=0)
        ordered = np.sort(np.where(shown[..., None], stack, np.uint8(255)), axis=0)
        median = np.take_along_axis(ordered, (np.maximum(counts - 1, 0) // 2)[None, ..., None], axis=0)[0]
        alike = np.array([np.maximum.reduce(cv2.split(cv2.absdiff(p, median))) <= _SAME_LEVEL for p in stack])
        steady = (alike & shown).sum(axis=0) >= np.maximum(_STEADY_SHARE * counts, min(_LEAST_SAMPLES, len(stack)))
        bgra = np.dstack([median[..., ::-1], steady * np.uint8(255)])
        return cls(pinhole=pinhole, png=base64.b64encode(cv2.imencode(".png", bgra)[1].tobytes()).decode())

    def pixels(self) -> tuple[Pixels, Pixels]:
        """The RGB picture, and 255 where it is unknown."""
        data = np.frombuffer(base64.b64decode(self.png), np.uint8)
        bgra = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if data.size else None
        if bgra is None or bgra.shape != (self.pinhole.height, self.pinhole.width, 4):
            raise ValueError("the reference picture is damaged")
        return np.asarray(cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGB), np.uint8), np.asarray(255 - bgra[..., 3], np.uint8)


class Reference(Config):
    """By camera. An imported checkpoint's is empty."""

    backgrounds: dict[str, Background] = Field(default_factory=dict)
    exposures: dict[str, Exposure] = Field(default_factory=dict)  # of the cameras that Shadow's own drivers set


def gains(now: Pixels | Floats, then: Pixels | Floats) -> Floats:
    """By how much each of red, green and blue has grown, from the same pixels (N, 3) at two times."""
    return np.median((now + 4.0) / (then + 4.0), axis=0) if len(now) else np.ones(3)
