import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadow_core.errors import ConfigError
from shadow_core.limits import Limits
from shadow_core.poses import Pose
from shadow_operator.controls import Controls, JoyMap
from shadow_operator.steering import Steering

DEAD_MAN, CLUTCH, CLOSE, OPEN, PAD_UP = 9, 10, 0, 1, 11
START = Pose.from_rotvec((0.45, 0, 0.2), (math.pi, 0, 0))
LIMITS = Limits()


def buttons(*down):
    return [int(i in down) for i in range(21)]


@pytest.fixture
def pad():
    pad = Controls(JoyMap.named("gamepad"))
    pad.hear([0] * 6, buttons(), 0.0)
    return pad


def test_sticks_and_pad_give_a_velocity_past_the_deadzone(pad):
    pad.hear([0.04, 1.0, -0.525, -1.0, 0, 0], buttons(DEAD_MAN, PAD_UP), 0.1)
    assert pad.engaged(0.1, ready=True)
    assert pad.velocity == pytest.approx([1, 0, -1, 0, 1, -0.5])


def test_a_dead_man_that_was_held_before_the_start_does_not_count(pad):
    pad.hear([0] * 6, buttons(DEAD_MAN), 0.1)
    assert not pad.engaged(0.1, ready=False)
    pad.hear([0] * 6, buttons(DEAD_MAN), 0.2)
    assert not pad.engaged(0.2, ready=True)
    assert "press it again" in pad.problem
    pad.hear([0] * 6, buttons(), 0.3)
    pad.hear([0] * 6, buttons(DEAD_MAN), 0.4)
    assert pad.engaged(0.4, ready=True)


def test_a_device_that_falls_silent_lets_go_and_stays_so(pad):
    pad.hear([0] * 6, buttons(DEAD_MAN), 0.1)
    assert not pad.engaged(0.4, ready=True)
    pad.hear([0] * 6, buttons(DEAD_MAN), 0.5)
    assert not pad.engaged(0.5, ready=True)


@pytest.mark.parametrize(("axes", "problem"), [([0, math.nan, 0, 0], "not finite"), ([0, 1], "too few")])
def test_a_message_that_makes_no_sense_lets_go(pad, axes, problem):
    pad.hear([0] * 6, buttons(DEAD_MAN), 0.1)
    pad.hear(axes, buttons(DEAD_MAN), 0.2)
    assert not pad.engaged(0.2, ready=True)
    assert problem in pad.problem


def test_the_gripper_answers_only_under_the_dead_man(pad):
    pad.hear([0] * 6, buttons(CLOSE), 0.1)
    assert not pad.engaged(0.1, ready=True)
    pad.hear([0] * 6, buttons(DEAD_MAN), 0.2)
    assert pad.engaged(0.2, ready=True)
    assert not pad.grips(closed=False)


def test_one_button_toggles_once_for_each_press():
    mouse, closed, states = Controls(JoyMap.named("spacemouse")), False, []
    for tick, button in enumerate([0, 1, 1, 0, 1, 1]):
        mouse.hear([0] * 6, [1, button], tick / 20)
        states.append(closed := mouse.grips(closed))
    assert states == [False, True, True, True, False, False]


def test_a_wrong_layout_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="Did you mean 'gamepad'"):
        JoyMap.named("gampad")
    (file := tmp_path / "mine.yaml").write_text("{dead_man: 1, close: 1, open: 2}")
    with pytest.raises(ConfigError, match="can do nothing else"):
        JoyMap.named(str(file))


def test_forward_is_the_persons_own():
    pose = Steering(LIMITS, math.pi / 2, START).drive(np.array([1, 0, 0, 0, 0, 1.0]), 0.1, START)
    assert pose.translation == pytest.approx([0.45, 0.01, 0.2])
    assert pose.rotation[:, 0] == pytest.approx([math.cos(0.05), math.sin(0.05), 0])


def test_the_tool_follows_the_hands_motion_and_not_its_place_or_its_jumps():
    steering, grip = Steering(LIMITS, math.pi, START), Pose.from_rotvec((3, 1, 1.5), (0.3, -1, 2))
    assert steering.follow(grip, 0.5, START) == START
    moved = Pose.from_rotation((3.02, 1, 1.54), Pose.from_rotvec((0, 0, 0), (0.1, 0, 0)).rotation @ grip.rotation)
    pose = steering.follow(moved, 0.5, START)
    assert pose == Pose.from_rotvec((0.44, 0, 0.22), (math.pi - 0.1, 0, 0))
    assert steering.follow(Pose(), 0.5, pose) == pose


@given(
    pushes=st.lists(st.tuples(st.tuples(*[st.floats(-1, 1)] * 6), st.floats(0, 1), st.booleans()), max_size=40),
    speed=st.floats(0.05, 1),
)
def test_no_input_gives_a_pose_that_the_guard_would_refuse_for_its_place_or_step(pushes, speed):
    limits = Limits(
        speed=speed, turn_speed=3 * speed, workspace={"lower": (0.4, -0.05, 0.19), "upper": (0.5, 0.05, 0.3)}
    )
    steering, measured, hand = Steering(limits, 1.0, START), START, Pose()
    for push, keeping_up, tracked in pushes:
        hand = hand @ Pose.from_rotvec(0.08 * np.array(push[:3]), 0.4 * np.array(push[3:]))
        pose = steering.follow(hand, 2, measured) if tracked else steering.drive(np.array(push), 0.1, measured)
        metres, radians = measured.distance_to(pose)
        assert limits.workspace.excess(pose.translation) == 0
        assert metres < 0.51 * limits.max_step
        assert radians < 0.51 * limits.max_turn
        measured = measured.towards(pose, keeping_up)
