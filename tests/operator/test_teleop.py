"""The console and teleoperation, on the simulator behind the real bridge."""

from contextlib import contextmanager

import numpy as np
import pytest

from shadow_core.files import share_dir
from shadow_core.poses import Pose
from shadow_interfaces.msg import BridgeStatus, SessionStatus
from shadow_node.container import Container
from shadow_node.spec import NodeSpec
from tests.helpers import eventually, refusal
from tests.operator.person import CLOSE, CLUTCH, DEAD_MAN, FORWARD, Person, terminal

RIG = str(share_dir() / "config/rigs/sim_panda.yaml")


@pytest.fixture
def rig(tmp_path, namespace):
    @contextmanager
    def running(**teleop):
        nodes = [
            NodeSpec("bridge", "shadow_bridge.node:BridgeNode", {"rig": RIG}),
            NodeSpec("camera", "shadow_camera.node:CameraNode", {"rig": RIG}),
            NodeSpec("teleop", "shadow_operator.teleop:TeleopNode", {"rig": RIG, **teleop}),
            NodeSpec("session", "shadow_operator.session:SessionNode", {"rig": RIG, "mode": "record", "out": "unused"}),
            NodeSpec("recorder", "shadow_operator.recorder:RecorderNode", {"rig": RIG, "out": str(tmp_path)}),
        ]
        with Container(nodes, namespace) as container:
            person = container.add(Person, "person")
            eventually(lambda: person.status and person.bridge and person.joints)
            yield person
            assert container.process.cause is None

    return running


def comes_to_rest(person):
    def still():
        before = person.tool
        person.hold(messages=5)
        return np.allclose(person.tool, before, atol=1e-4)

    return eventually(still)


def test_a_gamepad_moves_the_arm_only_under_the_dead_man_and_up_to_the_wall(rig):
    with rig(heading=180.0) as person:
        person.hold(DEAD_MAN, axes=FORWARD)
        person.session["start"]()
        person.hold(DEAD_MAN, axes=FORWARD, messages=6)
        person.hold(axes=FORWARD, messages=6)
        assert person.commands == []

        person.hold_until(lambda: person.state.width < 0.01, DEAD_MAN, CLUTCH, CLOSE, axes=FORWARD)
        assert person.tool == pytest.approx([0.45, 0, 0.2], abs=0.002)
        person.hold_until(lambda: person.tool[0] < 0.42, DEAD_MAN, axes=FORWARD)
        comes_to_rest(person)
        person.hold_until(lambda: person.tool[2] > 0.448, DEAD_MAN, axes=(0, 0, 0, 1, 0, 0))
        person.hold(DEAD_MAN, axes=(0, 0, 0, 1, 0, 0), messages=6)
        assert person.bridge.state == BridgeStatus.STARTED
        assert max(command.pose.position.z for command in person.commands) == 0.45
        assert person.commands[-1].width == 0


def test_a_tracked_hand_moves_the_arm_except_while_clutched(rig):
    dead_man, clutch = 0, 1
    with rig(joy="tracked") as person:
        person.hand = Pose.from_quat((2, 0, 1))
        person.session["start"]()
        person.hold_until(lambda: person.commands, dead_man)

        def carry(metres, *buttons):
            person.hold(*buttons)
            person.hand = Pose.from_quat(np.add(person.hand.translation, (0, metres, 0)))
            person.hold(*buttons, messages=10)

        def moves():
            before = person.tool[1]
            carry(0.02, dead_man)
            return person.tool[1] - before > 0.015 or person.hold()

        eventually(moves)
        comes_to_rest(person)
        reached = person.tool
        carry(-0.1, dead_man, clutch)
        person.hold(dead_man, messages=6)
        assert person.tool == pytest.approx(reached, abs=0.002)


def test_the_console_records_with_the_keyboard(rig, namespace, tmp_path):
    with terminal("console", "--namespace", namespace) as console:
        console.shows("Waiting for a record or eval graph")
        console.type("g")
        console.shows("nothing was sent")
        with rig() as person:
            console.shows("y keep")
            console.shows("w/s x")
            console.type("git\n")  # pasted by mistake
            person.hold(messages=6)
            assert person.is_in(SessionStatus.IDLE)

            console.type("g")
            console.shows("Recording.")
            eventually(lambda: console.type("a") or person.hold(messages=1) or person.tool[1] > 0.02)
            comes_to_rest(person)
            console.type(" ")
            console.shows("WAITING FOR YOUR VERDICT")
            eventually(lambda: person.bridge.state == BridgeStatus.IDLE)
            console.type("x")
            console.shows("Press x again")
            console.type("y")
            console.shows(str(tmp_path / "episode_0000"))

            console.type("g")
            console.shows("Recording.")
            console.process.terminate()
            assert console.process.wait(30) == 0
            eventually(lambda: person.is_in(SessionStatus.ENDED) and person.bridge.cause == "Stopped on request.")


def test_the_console_needs_a_terminal():
    assert "needs a terminal" in refusal("console")
