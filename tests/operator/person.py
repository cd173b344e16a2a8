"""A person at the rig: their gamepad, their terminal, and what they can see."""

import os
import pty
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import partial

from geometry_msgs.msg import PoseStamped
from sensor_msgs.msg import JointState, Joy

from shadow_core.robot import load_robot
from shadow_interfaces.msg import BridgeStatus, SessionStatus, ToolCommand
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.calls import TriggerClient
from shadow_node.joints import JointReader
from shadow_node.messages import msg_from_pose
from tests.helpers import eventually

DEAD_MAN, CLUTCH, CLOSE = 9, 10, 0
FORWARD, DOWN = (0, 1, 0, 0, 0, 0), (0, 0, 0, -1, 0, 0)


class Person(ShadowNode):
    NAME = "person"

    def setup(self):
        self.robot = load_robot("panda+robotiq_2f85")
        self.status = self.bridge = self.joints = self.hand = self.sample = None
        self.commands, self.sent = [], 0
        self._joy = Joy(axes=[0.0] * 6, buttons=[0] * 21)
        self._pad = self.create_publisher(Joy, "joy", qos.STREAM)
        self._tracker = self.create_publisher(PoseStamped, "teleop/pose", qos.STREAM)
        self.session = {
            verb: TriggerClient(self, f"session/{verb}") for verb in ("start", "keep", "discard", "failure")
        }
        self.create_subscription(SessionStatus, "session/status", partial(setattr, self, "status"), qos.LATCHED)
        self.create_subscription(BridgeStatus, "bridge/status", partial(setattr, self, "bridge"), qos.LATCHED)
        self.create_subscription(JointState, "joint_states", partial(setattr, self, "joints"), qos.LATEST)
        self.create_subscription(ToolCommand, "bridge/command", self.commands.append, qos.RECENT)
        self.create_subscription(ToolCommand, "bridge/servo", partial(setattr, self, "sample"), qos.RECENT)
        self.every(0.05, self._send)

    @property
    def state(self):
        return JointReader(self.robot).read(self.joints)

    @property
    def tool(self):
        return self.robot.tool_pose(self.state.joints).translation

    def drive(self, robot):
        self.robot = load_robot(robot)

    def is_in(self, state):
        return self.status is not None and self.status.state == state

    def hold(self, *buttons, axes=(0,) * 6, messages=3):
        """Returns once the gamepad has sent this a few times."""
        self._joy = Joy(axes=list(map(float, axes)), buttons=[int(i in buttons) for i in range(21)])
        until = self.sent + messages
        eventually(lambda: self.sent >= until)

    def hold_until(self, done, *buttons, axes=(0,) * 6):
        """Presses again when teleoperation has braked, since a gamepad drops out on a busy machine."""

        def holding():
            assert not self.is_in(SessionStatus.ENDED), self.status.message
            if self.sample is None or self.sample.blocking:
                self.hold(messages=2)
            self.hold(*buttons, axes=axes, messages=1 if self.sample and not self.sample.blocking else 5)
            return done()

        self.hold(*buttons, axes=axes)
        eventually(holding, 90)

    def _send(self):
        self._pad.publish(self._joy)
        if self.hand:
            self._tracker.publish(PoseStamped(pose=msg_from_pose(self.hand)))
        self.sent += 1


class Terminal:
    def __init__(self, process, master):
        self.process, self._master, self._output = process, master, b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def screen(self):
        """What has been drawn since the cursor last went home."""
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self._output.decode(errors="replace").rpartition("\x1b[H")[2])

    def shows(self, text):
        try:
            eventually(lambda: text in self.screen, 60)
        except AssertionError:
            raise AssertionError(f"{text!r} is not on the screen:\n{self.screen}") from None

    def type(self, keys):
        os.write(self._master, keys.encode())

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._master, 65536):
                self._output += chunk


@contextmanager
def terminal(*arguments):
    """Runs `shadow` on a pseudo-terminal."""
    master, slave = pty.openpty()
    command = [sys.executable, "-m", "shadow_bringup", *map(str, arguments)]
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "200", "LINES": "30"}
    process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment)
    os.close(slave)
    opened = Terminal(process, master)
    try:
        yield opened
    finally:
        process.send_signal(signal.SIGCONT)
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
            opened._reader.join(10)
            os.close(master)
