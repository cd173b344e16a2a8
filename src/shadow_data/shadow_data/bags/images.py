"""Image messages, raw or compressed, as arrays."""

import io
import struct
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import MAX_IMAGE_SIDE
from shadow_core.encodings import DEPTH_ENCODINGS, depth_from_raw, millimetres, rgb_from_raw
from shadow_data.bags.storage import BagError, Data, Topic
from shadow_data.bags.types import COMPRESSED_IMAGE, IMAGE, decode, encode, make

_PNG = b"\x89PNG"
_DEPTH_HEADER = struct.Struct("<iff")  # what `compressedDepth` puts before its PNG


@dataclass(frozen=True)
class ImageFormat:
    frame: str
    encoding: str
    size: tuple[int, int] | None  # None where the codec is unknown
    is_depth: bool


def read_format(topic: Topic, data: Data) -> ImageFormat:
    """Decodes no pixel."""
    message = decode(topic, data)
    frame = message.header.frame_id.lstrip("/")
    if topic.type == IMAGE:
        return ImageFormat(
            frame, message.encoding, (message.width, message.height), message.encoding in DEPTH_ENCODINGS
        )
    from PIL import Image  # only now, so that the recorder does not wait for it as it starts

    is_depth = message.format.startswith(tuple(DEPTH_ENCODINGS)) or "compressedDepth" in message.format
    try:
        picture = Image.open(io.BytesIO(_picture_file(message).data))
    except Image.DecompressionBombError:
        raise BagError(
            f"The images on {topic.name} are far over the limit of {MAX_IMAGE_SIDE} pixels a side."
        ) from None
    except (OSError, ValueError):
        return ImageFormat(frame, message.format, None, is_depth)
    return ImageFormat(frame, message.format, picture.size, is_depth or picture.mode.startswith("I"))


def read_pixels(topic: Topic, data: Data, *, depth: bool = False) -> NDArray[Any]:
    """RGB, or depth in millimetres."""
    message = decode(topic, data)
    if topic.type == IMAGE:
        layout = (message.data, message.encoding, message.width, message.height, message.step)
        return depth_from_raw(*layout, bool(message.is_bigendian)) if depth else rgb_from_raw(*layout)
    # image_transport says "compressed rgb8" where it handed RGB to an encoder that expects BGR.
    colours = cv2.IMREAD_COLOR if "compressed rgb" in message.format else cv2.IMREAD_COLOR_RGB
    file = _picture_file(message)
    flags = cv2.IMREAD_ANYDEPTH if depth else colours | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(file, flags) if len(file) else None
    if pixels is None:
        raise BagError(f"An image on {topic.name} ('{message.format}') cannot be decoded as JPEG or PNG.")
    if message.format.startswith("32FC1") and len(file) < len(message.data):  # quantised inverse depth
        _, scale, offset = _DEPTH_HEADER.unpack_from(message.data)
        return millimetres(np.divide(scale, pixels - offset, out=np.zeros(pixels.shape), where=pixels > 0))
    return pixels


def _picture_file(message: Any) -> NDArray[np.uint8]:
    start = _DEPTH_HEADER.size
    return message.data[start:] if message.data[start : start + 4].tobytes() == _PNG else message.data


def as_jpeg(topic: Topic, data: Data, quality: int) -> bytes:
    """A serialized raw image as a serialized `CompressedImage`."""
    bgr = cv2.cvtColor(read_pixels(topic, data), cv2.COLOR_RGB2BGR)
    file = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].ravel()
    return encode(make(COMPRESSED_IMAGE, decode(topic, data).header, "rgb8; jpeg compressed bgr8", file))
