"""The executor of one node: rclpy's own, at about half its cost for each message.

rclpy gathers anew all that a node waits for, twice for each message. Here it does so once, and mostly without chores.
"""

import time
from collections.abc import Callable
from typing import Any

from rclpy.event_handler import EventHandler
from rclpy.executors import SingleThreadedExecutor
from rclpy.service import Service
from rclpy.task import Task

CHORE_SECONDS = 0.1  # between looks at the topics' QoS events, and at the services that rclpy gives every node
_RCLPY_SERVICES = ("rcl_interfaces.", "lifecycle_msgs.", "type_description_interfaces.")


class Executor(SingleThreadedExecutor):
    """Of a node's callbacks, only a service's and an action's `execute` may await."""

    _with_chores, _chores_seen = True, 0.0

    def spin_once(self, timeout_sec: float | None = CHORE_SECONDS) -> None:
        self._with_chores = time.monotonic() - self._chores_seen >= CHORE_SECONDS
        super().spin_once(timeout_sec)

    def can_execute(self, entity: Any) -> bool:
        kind = type(entity)
        if kind is EventHandler or (kind is Service and entity.srv_type.__module__.startswith(_RCLPY_SERVICES)):
            if not self._with_chores:
                return False
            self._chores_seen = time.monotonic()
        return super().can_execute(entity)

    def _make_handler(self, entity: Any, node: Any, take: Callable[[Any], Any]) -> Task:
        """What does not await has ended before the next wait begins, and so need not wake it."""
        if isinstance(entity, Service):
            return super()._make_handler(entity, node, take)
        return Task(take(entity) or (lambda: None))
