"""Notices a client or a camera that has fallen silent. One thread reports signs of life while another checks."""

import threading
import time
from collections.abc import Mapping

from shadow_bridge.supervisor import Stopped
from shadow_core.limits import Limits

CONSOLE = "console"  # a client whose name begins so is watched without having sent a goal


class Watchdog:
    def __init__(self, limits: Limits, cameras: Mapping[str, str]) -> None:
        """`cameras` gives the topic that shows each to be alive."""
        self._limits, self._topics = limits, cameras
        self._heard: dict[str, float] = {}
        self._captured: dict[str, int] = {}
        self.cameras_seen = threading.Event()
        if not cameras:
            self.cameras_seen.set()

    def beat(self, client: str) -> None:
        if client in self._heard or client.startswith(CONSOLE):
            self.watch(client)

    def watch(self, client: str) -> None:
        if client:
            self._heard[client] = time.monotonic()

    def forget_silent(self) -> None:
        """A person who starts the arm again knows that these are gone."""
        for client in self._silent():
            del self._heard[client]

    def frame(self, camera: str, stamp: int) -> None:
        self._captured[camera] = stamp
        if len(self._captured) == len(self._topics):
            self.cameras_seen.set()

    def check(self, now: int) -> None:
        """`now` is on the clock that stamps frames."""
        limits = self._limits
        for client, seconds in self._silent().items():
            raise Stopped(
                f"Lost {client}: no heartbeat for {seconds:.2f} s; limits.max_silence is {limits.max_silence:g}."
            )
        for camera, topic in self._topics.items():
            if camera not in self._captured:
                raise Stopped(f"Camera '{camera}' has sent nothing on {topic}.")
            age = (now - self._captured[camera]) / 1e9
            if age > (most := limits.max_image_age):
                raise Stopped(f"Camera '{camera}' last captured {age:.2f} s ago; limits.max_image_age is {most:g}.")
            if -age > most:
                raise Stopped(f"Camera '{camera}' stamps its frames {-age:.2f} s ahead. Synchronise its host's clock.")

    def _silent(self) -> dict[str, float]:
        now = time.monotonic()
        return {
            name: now - heard for name, heard in self._heard.copy().items() if now - heard > self._limits.max_silence
        }
