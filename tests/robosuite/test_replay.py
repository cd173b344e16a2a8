import json
import shutil

import h5py
import numpy as np
import pytest

from shadow_core.errors import ConfigError
from shadow_data.dataset import Dataset
from shadow_data.robomimic_states import StatesFile
from shadow_sim.robosuite.simulator import missing
from shadow_training import jobs
from shadow_training.grid import Grid
from shadow_training.replay import replay
from tests.helpers import refusal, shadow

pytestmark = pytest.mark.skipif(bool(missing()), reason="needs `make test-robosuite`")
PANDA = "panda+robotiq_2f85"


def teleoperate(environment, seen):
    """Stacks through robosuite's own controller, by velocities towards each goal, as a person's hand would give."""
    red, green = seen["cubeA_pos"], seen["cubeB_pos"]
    for place, rise, grip, steps in [
        (red, 0.08, -1, 16), (red, -0.005, -1, 16), (red, -0.005, 1, 9), (red, 0.08, 1, 12),
        (green, 0.08, 1, 18), (green, 0.04, 1, 10), (green, 0.04, -1, 10),
    ]:  # fmt: skip
        for _ in range(steps):
            towards = np.clip((np.add(place, (0, 0, rise)) - seen["robot0_eef_pos"]) * 20, -0.8, 0.8)
            seen, *_ = environment.step([*towards, 0, 0, 0, grip])


@pytest.fixture(scope="module")
def collected(tmp_path_factory):
    """A file from robosuite's own data collection, on a Panda with its own hand. Its second run never grasps."""
    from shadow_sim.robosuite.environments import robosuite

    folder = tmp_path_factory.mktemp("collected")
    from robosuite.scripts.collect_human_demonstrations import gather_demonstrations_as_hdf5
    from robosuite.wrappers import DataCollectionWrapper

    settings = {"env_name": "Stack", "robots": ["Panda"]}
    bare = robosuite.make(**settings, has_offscreen_renderer=False, use_camera_obs=False, hard_reset=False, seed=3)
    environment = DataCollectionWrapper(bare, str(folder / "raw"))
    environment.reset()
    teleoperate(environment, bare._get_observations(force_update=True))
    environment.close()
    gather_demonstrations_as_hdf5(str(folder / "raw"), str(folder), json.dumps(settings))
    with h5py.File(folder / "demo.hdf5", "r+") as file:
        file.copy("data/demo_1", "data/demo_2")
        file["data/demo_2/actions"][:, -1] = -1
    return folder / "demo.hdf5"


def test_a_replay_keeps_what_succeeds_on_the_other_gripper(collected, scenes, tmp_path):
    assert "1 of 2 demonstrations" in shadow("import", collected, "--out", tmp_path / "d", "--replay-on", PANDA).stdout
    dataset, (rig, _) = Dataset(tmp_path / "d"), scenes(PANDA, "stack")
    (episode,) = dataset.episodes
    assert (episode.name, dataset.robot) == ("demo_1", rig.robot)
    with h5py.File(collected) as file:
        red = file["data/demo_1/states"][0, 10:13]  # after the time, the arm and the two fingers
    grasp = dataset.action[np.argmin(dataset.action[:, 9]), :3] + (-0.56, 0, 0.912)
    assert grasp == pytest.approx(red, abs=0.02)
    assert replay(collected, tmp_path / "d", rig, "stack").kept == len(Dataset(tmp_path / "d").episodes) == 1


def test_a_grid_replays_on_each_target(collected, tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "reporter", lambda _: None)  # only a worker has one
    grid = {"simulator": "robosuite", "tasks": {"stack": {"replay": collected}}, "methods": ["naive"]}
    grid |= {"robots": ["ur5e+franka_hand"], "variants": {"own": {"train_on_target": True}}}
    (cell,) = jobs.cells(Grid.parse(grid, "The grid"))
    assert cell.training.recording.run(tmp_path, "cpu", 1).startswith("1 of 2")
    assert Dataset(cell.training.recording.path(tmp_path)).robot.name == "ur5e+franka_hand"


def test_robomimics_way_of_naming_the_environment_is_read(collected, tmp_path):
    with h5py.File(shutil.copy(collected, tmp_path), "r+") as file:
        file["data"].attrs.clear()
        file["data"].attrs["env_args"] = json.dumps({"env_name": "Threading_D0", "env_kwargs": {"robots": ["Panda"]}})
    message = refusal("import", tmp_path / "demo.hdf5", "--out", tmp_path / "d", "--replay-on", PANDA)
    assert "Threading_D0" in message and not (tmp_path / "d").exists()


def test_states_that_do_not_fit_the_model_are_refused(collected, tmp_path):
    with h5py.File(shutil.copy(collected, tmp_path), "r+") as file:
        file["data/demo_1/states"] = file["data/demo_1"].pop("states")[:, :12]
    with StatesFile(tmp_path / "demo.hdf5") as states, pytest.raises(ConfigError, match="not those of a panda"):
        states.run("demo_1")
