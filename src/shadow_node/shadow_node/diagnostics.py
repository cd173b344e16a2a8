"""A node's line on `/diagnostics`, once a second (REP 107)."""

import threading
import time
from collections import defaultdict

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node


class Diagnostics:
    """Any thread may report."""

    def __init__(self, node: Node) -> None:
        self._node, self._lock = node, threading.Lock()
        self._counts: dict[str, int] = defaultdict(int)
        self._last_event: dict[str, float] = {}
        self._peaks: dict[str, float] = {}
        self._values: dict[str, object] = {}
        self._problems: dict[str, tuple[bytes, str]] = {}
        self._since = time.monotonic()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        node.create_timer(1.0, self._publish, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def tick(self, event: str) -> None:
        """Counts an event, which is shown as `EVENT rate (Hz)` and `EVENT age (s)`."""
        with self._lock:
            self._counts[event] += 1
            self._last_event[event] = time.monotonic()

    def peak(self, key: str, value: float) -> None:
        """Shown as the worst of the last second."""
        with self._lock:
            self._peaks[key] = max(value, self._peaks.get(key, value))

    def show(self, key: str, value: object) -> None:
        with self._lock:
            self._values[key] = value

    def problem(self, key: str, message: str | None, *, error: bool = False) -> None:
        """Raises a warning or an error, and logs it when it first appears. None clears it."""
        with self._lock:
            known = self._problems.pop(key, None)
            if message:
                self._problems[key] = (DiagnosticStatus.ERROR if error else DiagnosticStatus.WARN, message)
        if message and not known:
            self._node.get_logger().warning(message)

    def _publish(self) -> None:
        now = time.monotonic()
        with self._lock:
            for event, last in self._last_event.items():
                self._values[f"{event} rate (Hz)"] = round(self._counts[event] / (now - self._since), 1)
                self._values[f"{event} age (s)"] = round(now - last, 3)
            self._values |= {key: round(value, 3) for key, value in self._peaks.items()}
            self._counts.clear()
            self._peaks.clear()
            self._since = now
            level, message = max(self._problems.values(), default=(DiagnosticStatus.OK, "OK"))
            values = [KeyValue(key=key, value=str(value)) for key, value in self._values.items()]
        name = self._node.get_fully_qualified_name()
        report = DiagnosticArray(status=[DiagnosticStatus(level=level, name=name, message=message, values=values)])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)
