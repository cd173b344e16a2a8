"""Mirage and depth-aware masks, from a dataset to a rollout."""

import numpy as np
import pytest

from benchmarks._demonstrations import source_rig
from shadow_core.edit import Editor
from shadow_core.robot import RobotState, load_robot
from shadow_data.dataset import Dataset, DatasetError
from shadow_policy.checkpoint import read_info
from shadow_sim.rigs import rig_for_checkpoint
from shadow_sim.simulators import find_simulator
from shadow_training.appearance import with_appearance
from shadow_training.demonstrations import record
from shadow_training.evaluate import evaluate
from shadow_training.evaluation import Evaluation
from shadow_training.frames import FrameEditor
from shadow_training.targets import edit_settings
from shadow_training.train import train
from tests.helpers import shadow
from tests.learning.recipes import SMALL, TARGETS


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    rig = source_rig(84)
    rig = rig.replace(cameras={"camera": rig.cameras["camera"].replace(depth=True)})
    return Dataset(record(tmp_path_factory.mktemp("deep") / "dataset", 2, rig))


def test_mirage_makes_the_target_look_like_the_demonstrations(deep):
    plain = edit_settings(deep, TARGETS, "mirage")
    fitted, simulator = with_appearance(deep, plain), find_simulator("pybullet")
    sights = []
    for placed in plain.robots:
        rig = rig_for_checkpoint(plain, placed.robot)
        scene = simulator.open(rig, "stack")
        scene.reset(1000)
        sights.append((rig, scene.look()))

    def miss(settings, rig, sight):
        picture = Editor.for_deployment(settings, rig.robot, rig.calibration()).apply(sight.frames, sight.robot)
        return np.abs(picture.images["camera"] - sights[0][1].frames["camera"].astype(int)).mean()

    assert miss(fitted, *sights[0]) == 0
    assert miss(fitted, *sights[1]) < 1.5 < miss(plain, *sights[1]) < miss(plain.replace(method="naive"), *sights[1])


def test_a_held_cube_does_not_colour_the_finger_behind_it(deep):
    settings = with_appearance(deep, edit_settings(deep, TARGETS, "mirage"))
    target, tool = load_robot(TARGETS[0].robot), load_robot(deep.robot).tool_pose(deep.joints[0])
    editor = Editor.for_deployment(settings, target.spec, rig_for_checkpoint(settings).calibration())
    grey = {"camera": np.full((84, 84, 3), 128, np.uint8)}
    picture = editor.apply(grey, RobotState(target.reach(tool), 0.08)).images["camera"]
    assert picture.min() < 50 and np.ptp(picture, axis=2).max() < 40


@pytest.mark.parametrize("method", ["shadow", "mirage"])
def test_a_checkpoint_keeps_depth_and_runs_with_it(deep, tmp_path, method):
    checkpoint = train(deep.path, TARGETS, tmp_path / "run", method=method, preset=SMALL, steps=2, depth=True)
    edit = read_info(checkpoint).edit
    assert edit.needs_depth == ("camera",) and bool(edit.appearance) == (method == "mirage")
    row = evaluate(Evaluation(checkpoint, episodes=1, max_steps=2, videos=0), tmp_path / "out")
    assert (row.method, row.episodes) == (method, 1)


def test_noisy_samples_read_depth_as_the_cache_does(deep, monkeypatch):
    wall = np.full((84, 84), 300, np.uint16)
    wall[:, 42:] = 0
    monkeypatch.setattr(deep, "depth", lambda *_: wall)
    editor, raw = FrameEditor(deep, edit_settings(deep, TARGETS, depth=True)), deep.frame(3, "camera")
    cached, pictures = editor(deep.episodes[0], 3).images["camera"], {"camera": raw.copy()}
    editor.paint(deep.episodes[0], 3, pictures, None)
    assert np.array_equal(pictures["camera"], cached)
    assert np.array_equal(cached[:, :40], raw[:, :40]) and (cached[:, 42:] == 0).all(axis=2).any()


def test_depth_that_was_not_recorded_is_refused(demonstrations):
    with pytest.raises(DatasetError, match="has no depth"):
        edit_settings(Dataset(demonstrations), TARGETS, depth=True)


def test_the_edit_command_shows_mirage_with_depth(deep, tmp_path):
    done = shadow(
        "edit", deep.path, "--method", "mirage", "--depth", "--virtual", "ur5e+robotiq_2f85", "--out", tmp_path
    )
    assert f"Wrote {deep.steps} frames" in done.stdout
