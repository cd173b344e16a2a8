"""H.264 videos that browsers play."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from shadow_core.cameras import Pixels
from shadow_core.files import atomic

LEAST_HEIGHT = 240  # smaller frames are enlarged, since the codec keeps colour at half the resolution
WORTH_THREADS = 200_000  # pixels; on fewer, the threads take as long as the work


class VideoWriter:
    """The file appears, whole, at `close` if it has a frame. A `with` block that raises leaves none."""

    def __init__(self, path: Path, fps: float) -> None:
        import av  # only now, so that a graph does not wait for it as it starts

        self._av = av
        self._path, self._fps = path, Fraction(fps).limit_denominator(1000)
        self._stack = ExitStack()
        self._stream: Any = None

    def __enter__(self) -> Self:
        return self

    def add(self, rgb: Pixels) -> None:
        if self._stream is None:
            zoom = -(-LEAST_HEIGHT // rgb.shape[0])
            partial = self._stack.enter_context(atomic(self._path))
            self._file = self._stack.enter_context(self._av.open(str(partial), "w", options={"movflags": "faststart"}))
            self._stream = self._file.add_stream("libx264", self._fps, {"preset": "veryfast", "crf": "20"})
            self._stream.height, self._stream.width = ((side * zoom + 1) // 2 * 2 for side in rgb.shape[:2])
            self._stream.pix_fmt = "yuv420p"
            if self._stream.height * self._stream.width < WORTH_THREADS:
                self._stream.thread_count = 1
        sized: Any = cv2.resize(rgb, (self._stream.width, self._stream.height), interpolation=cv2.INTER_NEAREST)
        self._file.mux(self._stream.encode(self._av.VideoFrame.from_ndarray(sized, "rgb24")))

    def close(self) -> None:
        with self._stack:
            if self._stream is not None:
                self._file.mux(self._stream.encode())

    def __exit__(self, *exception: Any) -> None:
        if exception[0] is None:
            self.close()
        else:
            self._stack.__exit__(*exception)


def side_by_side(raw: Pixels, edited: Pixels) -> Pixels:
    """A camera's frame, and the policy's picture at the same height."""
    size = round(edited.shape[1] * raw.shape[0] / edited.shape[0]), raw.shape[0]
    return np.hstack([raw, cv2.resize(edited, size, interpolation=cv2.INTER_NEAREST)])
