"""The pixel formats of `sensor_msgs/Image`, for live topics and bags alike."""

from typing import Any

import cv2
import numpy as np

from shadow_core.cameras import Pixels
from shadow_core.errors import ShadowError, unknown

# Bytes a pixel, and OpenCV's conversion to RGB.
COLOUR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
}


def rgb_from_raw(data: Any, encoding: str, width: int, height: int, step: int) -> Pixels:
    """`step` is the bytes in a row, padding included. An `rgb8` result shares `data`'s memory."""
    if encoding not in COLOUR_ENCODINGS:
        raise ShadowError(unknown("image encoding", encoding, COLOUR_ENCODINGS))
    depth, conversion = COLOUR_ENCODINGS[encoding]
    if len(data) < height * step or step < width * depth or not width * height:
        raise ShadowError(
            f"A {width}x{height} {encoding} image with rows of {step} bytes cannot have {len(data)} bytes."
        )
    rows = np.frombuffer(data, np.uint8, height * step).reshape(height, step)
    pixels = rows[:, : width * depth].reshape(height, width, depth)
    return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion))
