"""What the nodes of one process share: its end, the cause of that end, and objects such as a simulated world."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Ending(Exception):
    """Raised in a waiting worker when its process ends, to unwind it."""


class Process:
    def __init__(self) -> None:
        self.ending = threading.Event()
        self.ready = threading.Event()  # every node of the process is active
        self.cause: BaseException | None = None
        self._shared: dict[str, Any] = {}
        self._lock = threading.RLock()

    def end(self, cause: BaseException | None = None) -> None:
        """Ends the process, and with it the graph. The first cause is the one reported."""
        if not self.ending.is_set():
            self.cause = cause
            self.ending.set()

    def shared(self, key: str, make: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._shared:
                self._shared[key] = make()
            return self._shared[key]

    def wait(self, done: Callable[[float], bool], timeout: float | None = None) -> bool:
        """Calls a blocking `done(seconds)`, such as `Event.wait`, until it is true. False after `timeout`."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not done(max(0.0, min(0.05, deadline - time.monotonic()))):
            if self.ending.is_set():
                raise Ending
            if time.monotonic() >= deadline:
                return False
        return True
