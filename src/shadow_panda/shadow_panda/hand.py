"""The Franka Hand, through franky.

Its commands block, and franky's asynchronous ones queue even a stop behind them, so each runs in a thread here.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import franky

from shadow_bridge.drivers import DeviceError, GripperState, Setup
from shadow_panda.errors import explained

SPEED = 0.1  # metres a second
SHUT = 0.005  # metres; a narrower goal is a grasp from the start
BLOCKED = 0.002  # metres short of the goal at which a closing move has met an object
HOMED = 0.01  # the Hand reports a stroke of zero until it has been homed


class FrankaHand:
    def __init__(self, setup: Setup) -> None:
        self._name = f"Franka Hand at {setup.arm.address}"
        with explained(self._name, connecting=True):
            self._hand = franky.Gripper(str(setup.arm.address))
            self._state = self._hand.state
        self._running: threading.Thread | None = None
        self._next: Callable[[], object] | None = None  # frequent commands hang the Hand, so only the newest waits
        self._fault = ""

    def state(self) -> GripperState:
        if self._running and not self._running.is_alive():
            self._running = None
        if self._next and not self._running:
            self._running = threading.Thread(target=self._run, args=(self._next,), daemon=True)
            self._next = None
            self._running.start()
        with explained(self._name):
            self._state = self._hand.state
        return GripperState(self._state.width, self._running is not None, self._fault)

    def activate(self) -> None:
        if self._state.max_width < HOMED:
            self._next = self._hand.homing

    def move(self, width: float, force: float) -> None:
        self._next = partial(self._stroke, min(width, self._state.max_width), force)

    def stop(self) -> None:
        running, self._running, self._next = self._running, None, None
        if running and running.is_alive():  # only then, since a stop also lets go of a grasp
            with explained(self._name):
                self._hand.stop()

    def close(self) -> None:
        self.stop()

    def _stroke(self, width: float, force: float) -> None:
        """A move does not squeeze and a grasp does not stop at a width, so a grasp follows a move that was blocked."""
        if width > SHUT:
            with suppress(franky.CommandException):
                self._hand.move(width, SPEED)
            if self._hand.width < width + BLOCKED or self._running is not threading.current_thread():
                return
        # With tolerances as wide as the stroke, it holds an object of any width.
        self._hand.grasp(width, SPEED, force, epsilon_inner=0.1, epsilon_outer=0.1)

    def _run(self, command: Callable[[], object]) -> None:
        try:
            with explained(self._name):
                command()
        except DeviceError as error:
            if self._running is threading.current_thread():  # a command that was stopped fails too
                self._fault = str(error)
