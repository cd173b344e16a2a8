"""The session: the one place where a person starts, stops and judges demonstrations and trials.

The bridge is started only for the length of an episode or a homing move, so the arm is still while a person resets
the scene. Nothing here starts it but a call of `session/start` or `session/home`.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from shadow_core.errors import ShadowError
from shadow_core.poses import ToolTarget
from shadow_core.rig import Rig
from shadow_core.robot import load_robot
from shadow_interfaces.msg import BridgeStatus, SessionStatus
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.calls import TriggerClient
from shadow_node.tool_client import ToolClient
from shadow_operator.episodes import STOP_REQUEST, Demonstrations, SessionParameters
from shadow_operator.trials import Trials

IDLE, STARTING, RUNNING, ENDED = SessionStatus.IDLE, SessionStatus.STARTING, SessionStatus.RUNNING, SessionStatus.ENDED
STOP_SECONDS = 5.0


class SessionNode(ShadowNode):
    NAME = "session"
    Parameters = SessionParameters

    def setup(self) -> None:
        rig = Rig.load(self.parameters.rig)
        robot = load_robot(rig.robot)
        self._start_pose = ToolTarget(rig.start or robot.tool_pose(robot.rest), robot.max_width)
        self._tool = ToolClient(self)
        self._start_bridge, self._stop_bridge = TriggerClient(self, "bridge/start"), TriggerClient(self, "bridge/stop")
        self._watch = None if self.parameters.watch == "off" else TriggerClient(self, "watch/check")
        self._turn = threading.Lock()  # held through each request but a stop, which never waits
        self._cancel = threading.Event()
        self._status_lock = threading.RLock()
        self._status = SessionStatus()
        self._starts = 0
        self._bridge_started, self._announced = False, rig.simulated
        self._statuses = self.create_publisher(SessionStatus, "session/status", qos.LATCHED)
        self._episodes: Demonstrations | Trials
        if self.parameters.mode == "record":
            self._episodes = Demonstrations(self, self._go_home)
        else:
            self._episodes = Trials(self, rig, lambda step: self._report(step=step), self._end)

        for name, handler in {"start": self._start, "stop": self._stop, "home": self._home}.items():
            self.offer(f"session/{name}", handler, slow=True)
        for verdict in ("keep", "discard", "success", "failure"):
            self.offer(f"session/{verdict}", partial(self._judge, verdict), slow=True)
        self.create_subscription(BridgeStatus, "bridge/status", self._on_bridge, qos.LATCHED)
        self._report(message="A dry run: the arm will not move." if self.parameters.dry_run else "")

    def close(self) -> None:
        with self._turn:  # a request under way ends soon, since every wait ends with the process
            self._episodes.close()

    def _start(self) -> str:
        with self._moving("Starting.", self._check_cameras) as warning:
            message = f"{self._episodes.begin()} {warning}".strip()
            self._report(state=RUNNING, message=message)
            self._episodes.watch()
        if self._cancel.is_set():  # a stop that came too late to fail the start
            self._stop()
        return message

    def _check_cameras(self) -> str:
        """Returns a warning, or refuses the start."""
        try:
            return self._watch() if self._watch else ""
        except ShadowError as error:
            if self.parameters.watch == "block":
                raise ShadowError(f"{error} To run trials all the same, start the graph with watch:=warn.") from None
            return str(error)

    def _home(self) -> str:
        if self.parameters.dry_run:
            raise ShadowError("A dry run never moves the arm. Start the graph without dry_run:=true.")
        with self._moving("Homing."):
            self._go_home()
            self._halt_arm()
            self._report(state=IDLE, message="At the start pose.")
        return "At the start pose."

    def _go_home(self) -> None:
        self._tool.move(self._start_pose, home=True, cancel=self._cancel)

    def _stop(self) -> str:
        self._cancel.set()
        self._episodes.interrupt(STOP_REQUEST)
        with self._status_lock:
            if self._status.state == RUNNING:
                self._report(state=ENDED, message="Stopped.")
        self._halt_arm()
        return "Stopped."

    def _end(self, message: str, *, halted: bool = False) -> None:
        """For an episode that ends by itself. It returns at once, so a callback may call it."""

        def end(start: int) -> None:
            with self._turn:
                if self._status.state == RUNNING and self._starts == start:
                    if not halted:
                        self._or_log(self._halt_arm)
                    self._report(state=ENDED, message=message)

        self.spawn(partial(end, self._starts))

    def _judge(self, verdict: str) -> str:
        if verdict not in self._episodes.VERDICTS:
            raise ShadowError(f"In {self.parameters.mode} mode, answer with {', '.join(self._episodes.VERDICTS)}.")
        if self._status.state == STARTING:  # or it would wait for the start, and judge an episode of no length
            self._stop()
            raise ShadowError(f"Stopped. The episode had not begun, so there is nothing to call {verdict}.")
        with self._turn:
            if self._status.state == IDLE:
                raise ShadowError(f"There is no episode to call {verdict}. Start one first.")
            if self._status.state == RUNNING:
                self._or_log(self._stop)  # a bridge that has died must not cost the episode
            try:
                message = self._episodes.finish(verdict)
            except ShadowError as error:
                self._report(state=ENDED if self._episodes.pending else IDLE, message=str(error))
                raise
            episodes = self._status.episodes + (verdict != "discard")
            successes = self._status.successes + (verdict == "success")
            self._report(state=IDLE, episodes=episodes, successes=successes, message=message)
        return message

    @contextmanager
    def _moving(self, message: str, check: Callable[[], str] = str) -> Iterator[str]:
        """Starts the bridge, once `check` has passed, and yields what that said.

        A request that comes meanwhile is refused, not queued: it would move the arm later.
        """
        if self.count_publishers(self.resolve_topic_name("bridge/status")) > 1:  # each would obey, a real one too
            raise ShadowError(f"Two graphs run in the namespace {self.get_namespace()}. Give one another namespace:=.")
        with self._status_lock:
            if self._status.state != IDLE:
                verdicts = ", ".join(self._episodes.VERDICTS)
                busy = self._status.state == STARTING
                raise ShadowError("The arm is on its way." if busy else f"First end this episode: {verdicts}.")
            self._cancel.clear()
            self._starts += 1
            self._report(state=STARTING, step=0, message=message)
        with self._turn:
            try:
                warning = check()
                if not (self.parameters.dry_run or self._cancel.is_set()):
                    self._start_bridge()
                if self._cancel.is_set():
                    raise ShadowError("Stopped before the start.")
                yield warning
            except ShadowError as error:
                self._or_log(self._halt_arm)
                self._report(state=IDLE, message=str(error))
                raise

    def _halt_arm(self) -> None:
        self._bridge_started = False
        self._stop_bridge(STOP_SECONDS)

    def _on_bridge(self, status: BridgeStatus) -> None:
        """Ends the episode when something other than the session stops the bridge: a limit, a fault, a lost console."""
        if not self._announced:
            self._announced = True
            self.get_logger().info(f"Ready for `shadow console`. Episodes go to {self.parameters.out}.")
        was_started, self._bridge_started = self._bridge_started, status.state == BridgeStatus.STARTED
        if was_started and not self._bridge_started and self._status.state in (STARTING, RUNNING):
            self._episodes.interrupt(status.cause)
            self._end(status.cause, halted=True)

    def _or_log(self, step: Callable[[], object]) -> None:
        try:
            step()
        except ShadowError as error:
            self.get_logger().error(str(error))

    def _report(self, **changes: int | str) -> None:
        with self._status_lock:
            for field, value in changes.items():
                setattr(self._status, field, value)
            self._statuses.publish(self._status)
