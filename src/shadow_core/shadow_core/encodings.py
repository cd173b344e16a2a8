"""The pixel formats of `sensor_msgs/Image`, for live topics and bags alike."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Pixels
from shadow_core.errors import ShadowError, unknown

# Bytes a pixel, and OpenCV's conversion to RGB.
COLOUR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),  # what cv_bridge calls an OpenCV image that was given no encoding
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8UC1": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
}
DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}  # integers are millimetres, floats metres


def rgb_from_raw(data: Any, encoding: str, width: int, height: int, step: int) -> Pixels:
    """`step` is the bytes in a row, padding included. An `rgb8` result shares `data`'s memory."""
    if encoding not in COLOUR_ENCODINGS:
        raise ShadowError(unknown("image encoding", encoding, COLOUR_ENCODINGS))
    depth, conversion = COLOUR_ENCODINGS[encoding]
    pixels = _rows(data, encoding, width, height, step, depth).reshape(height, width, depth)
    if depth == 2 and width % 2:
        raise ShadowError(f"A {encoding} image has an even width, not {width}.")
    return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion))


def depth_from_raw(
    data: Any, encoding: str, width: int, height: int, step: int, big_endian: bool = False
) -> NDArray[np.uint16]:
    """Millimetres, and 0 where there is no reading."""
    if encoding not in DEPTH_ENCODINGS:
        raise ShadowError(unknown("depth encoding", encoding, DEPTH_ENCODINGS))
    kind = np.dtype((">" if big_endian else "<") + DEPTH_ENCODINGS[encoding])
    values = np.ascontiguousarray(_rows(data, encoding, width, height, step, kind.itemsize)).view(kind)
    return millimetres(values) if kind.kind == "f" else values.astype(np.uint16, copy=False)


def millimetres(metres: NDArray[Any]) -> NDArray[np.uint16]:
    """Depth as 16 bits; what they cannot hold becomes 0."""
    return np.rint(np.where((metres > 0) & (metres < 65.535), metres, 0) * 1000).astype(np.uint16)


def _rows(data: Any, encoding: str, width: int, height: int, step: int, depth: int) -> NDArray[np.uint8]:
    if len(data) < height * step or step < width * depth or not width * height:
        raise ShadowError(
            f"A {width}x{height} {encoding} image with rows of {step} bytes cannot have {len(data)} bytes."
        )
    return np.frombuffer(data, np.uint8, height * step).reshape(height, step)[:, : width * depth]
