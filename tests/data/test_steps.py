"""Actions, idle time and cuts, on motions whose right answer is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadow_core.poses import Pose
from shadow_data.bags import types
from shadow_data.conversion.actions import gripper_intent
from shadow_data.conversion.timing import latest, nearest
from tests.data import bags
from tests.data.bags import Message, converted, episode, joints, steady, write


def paced(times, progress, finger=lambda t: 0.04):
    """The steady motion, with `progress` seconds of it done at `times`."""
    return lambda t: np.append(steady(np.interp(t, times, progress))[:7], finger(t))


def seconds(dataset):
    return (dataset.stamp - bags.EPOCH / 1e9).round(3)


def tool(t):
    return bags.robot().tool_pose(steady(t)[:7])


def test_idle_ends_and_long_pauses_go_and_short_ones_stay(tmp_path):
    motion = paced([0, 1, 1.5, 1.7, 2, 3.5, 4], [0, 0, 0.5, 0.5, 0.8, 0.8, 1.3])
    bag = write(tmp_path / "run", episode(5, motion))
    dataset, (findings,) = converted(bag)
    np.testing.assert_allclose(seconds(dataset), np.r_[10:20, 35:40, 49] / 10)
    assert findings.trimmed == 50 - dataset.steps
    assert converted(bag, tmp_path / "all", keep_idle=True)[0].steps == 50


def test_tremor_is_idle_and_slow_motion_is_not(tmp_path):
    def motion(t):
        tremor = 0.03 * np.sin(2 * np.pi * 2.3 * t)  # about 2 mm
        return steady(tremor if t < 2 else t - 2 if t < 3 else 1 + (t - 3) / 10)

    kept = seconds(converted(write(tmp_path / "run", episode(5, motion)))[0])
    assert (kept < 1.95).sum() <= 1
    assert (kept > 2.95).sum() == 20  # at 7 mm a second


def test_a_moving_gripper_is_not_idle_and_keeps_squeezing(tmp_path):
    def finger(t):
        return np.interp(t, [1, 2, 3, 3.5], [0.04, 0.015, 0.015, 0.04])

    bag = write(tmp_path / "run", episode(4, paced([2, 3], [0, 1], finger)))
    dataset, _ = converted(bag)
    at = seconds(dataset)
    np.testing.assert_allclose(at[:-1], np.r_[9:35] / 10)
    holding = (at > 1.95) & (at < 2.95)
    np.testing.assert_allclose(dataset.width[holding], 0.03, atol=1e-3)
    np.testing.assert_allclose(dataset.action[:, 9], np.where((at > 0.95) & (at < 2.95), 0, 0.08), atol=1e-9)
    measured, _ = converted(bag, tmp_path / "measured", gripper="measured")
    assert measured.action[:, 9].min() == pytest.approx(0.03)


@pytest.mark.parametrize(
    ("widths", "intent"),
    [
        ([80, 80, 60, 40, 38, 40, 40, 60, 80], [80, 0, 0, 0, 0, 0, 80, 80, 80]),  # the object gives, and springs back
        ([80, 50, 30, 30, 45, 45, 30], [0, 0, 0, 45, 45, 0, 0]),  # a partial release
        ([30, 30, 30, 80], [0, 0, 80, 80]),  # it starts with something in hand
        ([60, 60, 20], [60, 0, 0]),  # it starts half open
        ([80, 79, 80, 79], [80] * 4),
        ([0, 0], [0, 0]),
    ],
)
def test_gripper_intent(widths, intent):
    np.testing.assert_allclose(gripper_intent(np.array(widths) / 1000, 0.08) * 1000, intent)


def test_streamed_commands_are_the_actions(tmp_path):
    times = np.arange(0.01, 2, 0.02)
    commands = bags.poses(
        "/bridge/command", times, lambda t: tool(t + 0.3), types.TOOL_COMMAND, width=0.01, blocking=False, client=""
    )
    bag = write(tmp_path / "run", episode(commands=commands))
    dataset, (findings,) = converted(bag)
    np.testing.assert_allclose(dataset.action[:, :3], [tool(t + 0.39).translation for t in seconds(dataset)], atol=1e-9)
    assert (findings.actions, set(dataset.action[:, 9])) == ("commands", {0.01})
    assert converted(bag, tmp_path / "ignored", command_topic="none")[1][0].actions == "measured"


def test_a_stream_that_falls_silent_leaves_the_pose_to_the_measurement(tmp_path):
    """As when a person guides the arm by hand, and only presses a key for the gripper."""
    press = bags.poses("/bridge/command", [0.55], tool, types.TOOL_COMMAND, width=0.0, blocking=False, client="")
    dataset, _ = converted(write(tmp_path / "run", episode(commands=press)))
    np.testing.assert_allclose(dataset.action[8:, :3], [tool(t + 0.1).translation for t in seconds(dataset)[8:]])
    np.testing.assert_allclose(dataset.action[:, 9], [0.08] * 5 + [0] * 15)


@pytest.mark.parametrize(
    "commands",
    [
        lambda: bags.poses("/leader", np.arange(0.007, 2, 0.01), lambda t: tool(t + 0.3)),
        lambda: joints(motion=lambda t: steady(t + 0.3), topic="/leader"),
    ],
)
def test_a_named_command_topic(tmp_path, commands):
    dataset, _ = converted(write(tmp_path / "run", episode(commands=commands())), command_topic="leader")
    np.testing.assert_allclose(
        dataset.action[:, :3], [tool(t + 0.397).translation for t in seconds(dataset)], atol=1e-9
    )
    np.testing.assert_allclose(dataset.joints[5], steady(0.5)[:7])


def test_a_goal_takes_the_last_frame_before_it_and_never_a_stale_one(tmp_path):
    goals = bags.poses(
        "/bridge/command", [0.31, 0.92, 0.93, 1.5], tool, types.TOOL_COMMAND, width=0.08, blocking=True, client=""
    )
    dataset, (findings,) = converted(write(tmp_path / "run", episode(goals=goals)))
    np.testing.assert_allclose(seconds(dataset), [0.3, 0.9, 1.5])
    np.testing.assert_allclose(dataset.joints, [steady(t)[:7] for t in (0.3, 0.9, 1.5)], atol=1e-9)
    np.testing.assert_allclose(dataset.action[:, :3], [tool(t).translation for t in (0.31, 0.92, 1.5)])
    assert findings.warnings == ("1 of its goals had no fresh frame",)


def marks(kind, *pairs):
    return [Message("/episode", kind, t + bags.IMAGE_LATENCY, None, {"data": data}) for t, data in pairs]


@pytest.mark.parametrize(
    ("extra", "options", "starts"),
    [
        ([], {"split_pause": 1.5}, [0, 3]),
        ([], {"span": [(0.45, 1), (3.45, 4)]}, [0.5, 3.5]),
        (
            marks(types.BOOL, (0.15, True), (0.5, True), (0.9, False), (3.25, True)),
            {"split_topic": "episode"},
            [0.2, 3.3],
        ),
        (marks(types.STRING, (0.55, "a"), (3.45, "b")), {"split_topic": "/episode"}, [0, 0.6, 3.5]),
    ],
)
def test_one_bag_is_cut_into_episodes(tmp_path, extra, options, starts):
    dataset, _ = converted(
        write(tmp_path / "run", episode(4, paced([0, 1, 3, 4], [0, 1, 1, 2]), extra=extra)), **options
    )
    assert [e.name for e in dataset.episodes] == [f"run.{i:03d}" for i in range(len(starts))]
    np.testing.assert_allclose([seconds(dataset)[e.start] for e in dataset.episodes], starts)


@pytest.mark.parametrize(("rate", "fps", "steps"), [(5, 30, 10), (30, 30, 60), (10, 15, 20), (20, 30, 40)])
def test_rates(tmp_path, rate, fps, steps):
    dataset, _ = converted(write(tmp_path / "run", episode(images=bags.images(fps=fps))), rate=rate)
    assert (dataset.rate, dataset.steps) == (rate, steps)
    assert np.abs(seconds(dataset) - np.arange(steps) / rate).max() <= 0.5 / fps + 1e-3


def test_gaps_skew_and_joints_out_of_range_are_reported(tmp_path):
    frames = [m for m in bags.images() if not 0.51 < m.stamp < 0.89]
    over = joints(motion=lambda t: steady(t) + np.eye(8)[3] * 2.2)
    dataset, (findings,) = converted(
        write(tmp_path / "run", episode(images=bags.shifted(frames, received=0.2), joints=over))
    )
    assert (findings.dropped_frames, findings.out_of_range) == (11, ("panda_joint4",))
    assert (findings.longest_gap, findings.skew) == pytest.approx((0.4, -0.239))
    np.testing.assert_allclose(seconds(dataset), np.r_[0:6, 9:20] / 10)
    assert len(dataset.episodes[0].warnings) >= 3


def test_joints_are_not_guessed_across_a_silence(tmp_path):
    readings = [m for m in joints(4) if not 1.05 < m.stamp < 2.55]
    dataset, findings = converted(write(tmp_path / "run", episode(4, joints=readings)))
    np.testing.assert_allclose(seconds(dataset), np.r_[0:11, 26:40] / 10)
    assert [len(e) for e in dataset.episodes] == [11, 14]
    assert "stopped for over a second" in findings[0].warnings[0]


def test_a_wrong_frame_and_another_branch_are_named(tmp_path):
    backwards = bags.transforms(
        ("panda_link0", "optical", bags.BASE_FROM_CAMERA @ Pose.from_rotvec((0, 0, 0), (0, 1.57, 0)))
    )
    elbow_out = np.array([1.2, 0.5, -1.5, 0, 0.8, 0, 0, 0])
    _, (findings,) = converted(
        write(tmp_path / "run", episode(motion=lambda t: steady(t) + elbow_out, static=backwards))
    )
    assert "out of the camera's view" in findings.warnings[0]
    assert "another IK branch" in findings.warnings[1]


@given(st.sets(st.integers(0, 99), min_size=1), st.integers(-9, 109))
def test_searches_agree_with_brute_force(numbers, time):
    stamps = np.array(sorted(numbers))
    assert nearest(stamps, np.array([time]))[0] == np.abs(stamps - time).argmin()
    assert latest(stamps, np.array([time]))[0] == (stamps <= time).sum() - 1
