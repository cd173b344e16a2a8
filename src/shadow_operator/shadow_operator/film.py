"""A trial's video of the policy's inputs, cameras side by side."""

import math
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from shadow_core.heap import give_back_freed_memory
from shadow_data.video import VideoWriter
from shadow_interfaces.msg import Observation
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.mailbox import Mailbox
from shadow_node.messages import rgb_from_msg, stamp_from_msg

PERIOD = 0.097  # seconds between batches; out of step with any camera


class Film:
    """Any thread may call it. A video that cannot be written costs neither the trial nor its outcome."""

    def __init__(self, node: ShadowNode, fps: float) -> None:
        self._observations, self._fps = Mailbox(node, Observation, "mask/observation", qos.RECENT), fps
        self._lock = threading.RLock()
        self._writer: VideoWriter | None = None
        self._stamp, self._until, self._fault = -1, math.inf, ""
        node.every(PERIOD, self._write)

    def start(self, path: Path) -> None:
        with self._lock:
            self._writer = VideoWriter(path, self._fps)
            self._observations.take()
            self._stamp, self._until, self._fault = -1, math.inf, ""

    def cut(self) -> None:
        """Leaves out what arrives from now on. It returns at once."""
        self._until = min(self._until, time.time_ns())

    def finish(self) -> str:
        """What went wrong, if anything."""
        with self._lock:
            self._write(last=True)
            fault, self._fault = self._fault, ""
        return fault

    def _write(self, *, last: bool = False) -> None:
        with self._lock:
            if not (writer := self._writer):
                return
            self._writer = None if last else writer
            try:
                for observation, arrived in self._observations.take():
                    if arrived <= self._until and (stamp := stamp_from_msg(observation.header.stamp)) != self._stamp:
                        self._stamp = stamp
                        writer.add(np.hstack([rgb_from_msg(image) for image in observation.images]))
                if last:
                    writer.close()
                    # FFmpeg's aligned blocks leave holes in glibc's heap, a megabyte for each minute of video.
                    give_back_freed_memory()
            except OSError as error:
                self._writer, self._fault = None, f"Its video is lost: {error.strerror}."
                with suppress(OSError), writer:  # which removes what it has written
                    raise
