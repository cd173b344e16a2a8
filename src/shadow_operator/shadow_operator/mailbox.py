"""A subscription that wakes nobody. Its messages wait in the middleware's queue until they are asked for.

A wake-up costs the interpreter ten times what a message does, and it would come with the frame that the edit and the
policy are about to work on, in the same process.
"""

from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile


class _Never(ReentrantCallbackGroup):
    def can_execute(self, entity: Any) -> bool:
        return False


class Mailbox:
    def __init__(self, node: Node, kind: Any, topic: str, qos: QoSProfile, *, raw: bool = False) -> None:
        self._kind, self._depth, self._raw = kind, qos.depth, raw
        self._handle = node.create_subscription(kind, topic, lambda _: None, qos, callback_group=_Never()).handle

    def take(self) -> list[tuple[Any, int]]:
        """The messages that wait, oldest first, each with the time at which it arrived. Any thread may call it."""
        messages: list[tuple[Any, int]] = []
        with self._handle:
            while len(messages) < self._depth and (taken := self._handle.take_message(self._kind, self._raw)):
                messages.append((taken[0], taken[1]["received_timestamp"]))
        return messages
