"""Runs any number of nodes in one process, each with an executor and a thread of its own.

One executor for all would look at every node's entities on each wake-up, and let a slow edit delay a stop.
"""

from __future__ import annotations

import gc
import os
import pkgutil
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import rclpy
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args

from shadow_core.errors import ShadowError
from shadow_core.files import cache_dir
from shadow_core.heap import share_one_heap
from shadow_node import dds
from shadow_node.base import ManagedNode, ShadowNode
from shadow_node.executor import Executor
from shadow_node.process import Ending, Process
from shadow_node.spec import PARENT, NodeSpec

SIGNAL_SECONDS = 0.02


class Container:
    """A context manager: the nodes are active inside it, and closed after it."""

    def __init__(self, specs: Sequence[NodeSpec], namespace: str = "", ros_args: Sequence[str] = ()) -> None:
        self._specs, self._namespace, self._ros_args = specs, namespace, list(ros_args)
        self.process = Process()
        self.nodes: dict[str, Any] = {}
        self._context = rclpy.Context()
        self._spinning: list[tuple[Executor, threading.Thread]] = []
        self._closed = False

    def __enter__(self) -> Container:
        os.environ.update(dds.environment())
        if "ROS_HOME" not in os.environ:  # so that one variable moves all that is written under a home
            os.environ.setdefault("ROS_LOG_DIR", str(cache_dir("logs")))
        rclpy.init(args=self._ros_args, context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        try:
            # All imports first: beside a busy node's thread, each file that one reads waits for the interpreter.
            kinds = [pkgutil.resolve_name(spec.plugin) for spec in self._specs]
            for kind, spec in zip(kinds, self._specs, strict=True):
                self.add(kind, spec.name, **spec.parameters)
            managed = [node for node in self.nodes.values() if isinstance(node, ManagedNode)]
            for transition in [*(n.trigger_configure for n in managed), *(n.trigger_activate for n in managed)]:
                transition()
                if self.process.ending.is_set():
                    raise self.process.cause or Ending()
        except BaseException:
            self.__exit__()
            raise
        self.process.ready.set()
        return self

    def add(self, kind: type[ShadowNode], name: str, **parameters: Any) -> Any:
        """Creates a node and spins it."""
        overrides = [Parameter(key, value=value) for key, value in parameters.items()]
        node = kind(self.process, name, namespace=self._namespace, context=self._context, parameter_overrides=overrides)
        executor = Executor(context=self._context)
        executor.add_node(node)
        thread = threading.Thread(target=self._spin, args=(executor,), name=name, daemon=True)
        self.nodes[name] = node
        self._spinning.append((executor, thread))
        thread.start()
        return node

    def wait(self) -> None:
        """Until a node ends the process. Raises the cause, if there is one."""
        # In slices: a signal may land on any thread, and Python runs its handler only when this one wakes.
        while not self.process.ending.wait(SIGNAL_SECONDS):
            pass
        if self.process.cause:
            raise self.process.cause

    def __exit__(self, *_: object) -> None:
        self.process.end()
        faults = []
        # In the order given: a graph lists the bridge first, so that the arm stops before anything else is waited for.
        for node in self.nodes.values():
            try:
                node.close()
            except Ending:
                pass
            except Exception as error:
                faults.append(error)
        for node in self.nodes.values():
            node.join_workers(5.0)
        self._closed = True
        for executor, thread in self._spinning:
            executor.wake()
            thread.join(5.0)
            executor.shutdown(0)
        for node in self.nodes.values():
            node.destroy_node()
        self._context.try_shutdown()
        if faults and not self.process.cause:
            raise faults[0]

    def _spin(self, executor: Executor) -> None:
        while not self._closed:
            try:
                executor.spin_once()
            except Ending:
                pass
            except Exception as error:
                self.process.end(error)


def run(specs: Sequence[NodeSpec], namespace: str = "", ros_args: Sequence[str] = ()) -> bool:
    """Runs nodes until one ends the process or a signal does. Returns whether it was a signal."""
    container, signals = Container(specs, namespace, ros_args), []

    def interrupt(number: int, _: object) -> None:
        signals.append(number)
        # From a thread, since the handler may have interrupted the holder of the event's lock.
        threading.Thread(target=container.process.end).start()

    ending_signals = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    previous = {number: signal.signal(number, interrupt) for number in ending_signals}
    share_one_heap()  # each request has a new worker
    # A collection stops every thread, and a full one takes 0.2 s over torch's modules. So they are kept out of it.
    gc.disable()
    try:
        with suppress(Ending), container:
            gc.freeze()
            gc.enable()
            container.wait()
    finally:
        gc.enable()
        for number, handler in previous.items():
            signal.signal(number, handler)
    return bool(signals)


def _end_with(parent: int) -> None:
    """A launcher that is killed cannot end its processes, and a trial must not go on without it."""
    while os.getppid() == parent:
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    """`container NAME=MODULE:CLASS ... [--ros-args ...]`"""
    pairs = [argument.partition("=") for argument in remove_ros_args(sys.argv)[1:]]
    if not pairs or not all(plugin for _, _, plugin in pairs):
        sys.exit(f"Usage: {main.__doc__}")
    if parent := os.environ.pop(PARENT, None):
        threading.Thread(target=_end_with, args=(int(parent),), daemon=True).start()
    try:
        run([NodeSpec(name, plugin) for name, _, plugin in pairs], ros_args=sys.argv)
    except ShadowError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
