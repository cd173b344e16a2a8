import json
import math
from dataclasses import replace

import numpy as np
import pytest

from shadow_core.errors import ShadowError
from shadow_core.files import share_dir
from shadow_core.robot import RobotState, load_robot
from shadow_core.specs import RobotSpec
from shadow_data.dataset import Dataset
from shadow_data.results import read_results
from shadow_policy.policy import Policy
from shadow_policy.rollout import Question
from shadow_sim.rigs import sim_intrinsics, sim_rig
from shadow_sim.simulators import find_simulator
from shadow_training.demonstrations import record
from shadow_training.evaluate import evaluate
from shadow_training.evaluation import Evaluation
from shadow_training.experiment import plan
from shadow_training.faults import Faults
from shadow_training.grid import Grid
from shadow_training.jobs import Cell, Recording, Training
from shadow_training.plant import SimPlant
from tests.helpers import refused, shadow

GRID = """
tasks:
  lift: {demonstrations: 2, preset: tiny.yaml, max_steps: 5}
methods: [shadow, naive, mirage]
robots: [ur5e+robotiq_2f85]
episodes: %d
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("experiment")
    (folder / "tiny.yaml").write_text("base: small\nsize: [32, 32]\nsteps: 3\nbatch: 4")
    (folder / "grid.yaml").write_text(GRID % 2)
    shadow("experiment", folder / "grid.yaml", "--out", folder / "out", "--workers", "2")
    return folder


@pytest.fixture(scope="module")
def checkpoint(folder):
    return next(folder.glob("out/policies/*shadow*"))


def test_a_grid_runs_each_cell_and_a_second_run_adds_only_what_is_missing(folder, monkeypatch):
    first = {row.method: row for row in read_results(folder / "out/results.json")}
    assert {(method, row.robot, row.episodes) for method, row in first.items()} == {
        (method, "ur5e+robotiq_2f85", 2) for method in ("shadow", "naive", "mirage")
    }
    assert first["naive"].checkpoint_hash == first["mirage"].checkpoint_hash != first["shadow"].checkpoint_hash
    assert "data:video/mp4" in (folder / "out/report.html").read_text()
    made = {path: path.stat().st_mtime_ns for path in folder.glob("out/*/*/s*.*")}  # weights, and the dataset's index
    assert len(made) == 3
    (folder / "grid.yaml").write_text(GRID % 3)
    monkeypatch.setattr("shadow_training.jobs.reporter", lambda _: lambda *_: None)
    for job in plan([Grid.load(folder / "grid.yaml")]).values():
        job.run(folder / "out", "cpu", 2)
    second = read_results(folder / "out/results.json")
    assert made == {path: path.stat().st_mtime_ns for path in made} and len(second) == 3
    for row in second:
        assert row.trials[:2] == first[row.method].trials and row.trials[2].seed == row.seed + 2


def test_scenes_side_by_side_act_as_they_do_alone(checkpoint, tmp_path):
    evaluation = Evaluation(checkpoint, task="lift", episodes=3, max_steps=6, videos=0)
    alone, together = (evaluate(replace(evaluation, batch=batch), tmp_path) for batch in (1, 2))
    assert [(t.seed, t.outcome, t.steps) for t in alone.trials] == [
        (t.seed, t.outcome, t.steps) for t in together.trials
    ]
    settings, rig, _ = evaluation.prepare()
    plant, questions = SimPlant(settings, find_simulator("pybullet"), rig, "lift", Faults(), "numba"), []
    for seed in range(3):
        plant.reset(seed)
        questions.append(Question([plant.observe(0)[1]], seed))
    single = Policy.load(checkpoint)
    for asked, chunk in zip(questions, Policy.load(checkpoint, batched=True).answer(questions), strict=True):
        wanted = single.predict(asked.history, asked.seed)
        assert np.allclose([t.to_action() for t in chunk], [t.to_action() for t in wanted], atol=1e-5)


def test_a_stopped_evaluation_keeps_its_finished_episodes(checkpoint, tmp_path):
    def stop(done, _):
        if done == 2:
            raise KeyboardInterrupt

    evaluation = Evaluation(checkpoint, task="lift", episodes=3, max_steps=1, videos=0)
    with pytest.raises(KeyboardInterrupt):
        evaluate(evaluation, tmp_path, stop)
    assert [row.episodes for row in read_results(tmp_path / "results.json")] == [2]
    evaluate(evaluation, tmp_path, resume=True)
    (row,) = read_results(tmp_path / "results.json")
    assert [trial.seed - row.seed for trial in row.trials] == [0, 1, 2]


def test_the_ik_warning_counts_the_frames_of_all_scenes(checkpoint, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("shadow_core.edit.IkWatch.warning", property(lambda watch: f"Of {watch.frames} frames"))
    row = evaluate(Evaluation(checkpoint, task="lift", episodes=2, max_steps=2, videos=0, batch=2), tmp_path)
    assert f"Of {sum(trial.steps for trial in row.trials)} frames" in capsys.readouterr().err


def test_an_output_that_cannot_be_written_is_refused_before_any_work(folder, checkpoint):
    for command in (["eval", checkpoint], ["experiment", folder / "grid.yaml"]):
        assert "is not a folder" in refused(*command, "--out", folder / "grid.yaml/out")


def test_a_recording_ends_when_the_expert_keeps_failing(tmp_path):
    rig = sim_rig(RobotSpec.named("panda+robotiq_2f85"), intrinsics=sim_intrinsics(8, 8))
    rig = rig.replace(limits=rig.limits.replace(workspace=rig.limits.workspace.replace(lower=(0.25, -0.3, 0.19))))
    with pytest.raises(ShadowError, match=r"failed lift 10 times in a row on panda.*workspace"):
        record(tmp_path / "data", 1, rig, "lift")


def test_a_wrong_camera_pose_misleads_masks_and_actions_but_leaves_the_camera_put(checkpoint):
    settings, rig, _ = Evaluation(checkpoint, task="lift").prepare()
    faults = Faults(camera_noise=(0.02, 3))
    right, wrong = (SimPlant(settings, find_simulator("pybullet"), rig, "lift", f, "numba") for f in (Faults(), faults))
    for plant in (right, wrong):
        plant.reset(4)
    seen, misled = right.observe(0)[1], wrong.observe(0)[1]
    assert np.array_equal(right.sight.frames["camera"], wrong.sight.frames["camera"])
    assert not np.array_equal(seen.images["camera"], misled.images["camera"])
    base_from_camera = rig.extrinsics("camera").pose
    source_from_base = base_from_camera @ (base_from_camera @ faults.camera_from_believed(4)).inverse()
    assert misled.tool.base_from_tool == source_from_base @ seen.tool.base_from_tool
    wrong.move(seen.tool)
    assert wrong.observe(0)[1].tool.base_from_tool.distance_to(seen.tool.base_from_tool)[0] < 0.002


def test_refinement_brings_the_believed_tool_back_to_the_real_one(checkpoint):
    settings, rig, _ = Evaluation(checkpoint, task="lift").prepare()
    plant = SimPlant(
        settings, find_simulator("pybullet"), rig, "lift", Faults(camera_noise=(0.02, 10), refine=True), "numba"
    )
    plant.reset(4)
    assert plant.observe(0)[1].tool.base_from_tool.distance_to(rig.start)[0] < 0.003


def test_camera_error_has_the_stated_deviation_on_each_axis():
    errors = [Faults(camera_noise=(0.01, 5)).camera_from_believed(seed) for seed in range(500)]
    assert np.std([error.translation for error in errors], axis=0) == pytest.approx([0.01] * 3, rel=0.1)
    assert np.std([error.rotvec for error in errors], axis=0) == pytest.approx([math.radians(5)] * 3, rel=0.1)


@pytest.mark.parametrize("metres", [0.05, -0.05])
def test_the_simulated_elbow_stands_aside_by_as_much_as_asked(metres):
    rig = sim_rig(RobotSpec.named("iiwa+robotiq_2f85"), intrinsics=sim_intrinsics(8, 8))
    robot, real = load_robot(rig.robot), find_simulator("pybullet").open(Faults(elbow=metres).actual(rig), "lift")
    ours, theirs = (
        robot.link_poses(s)[:, :3, 3] for s in (RobotState(robot.reach(rig.start), 0.08), real.look().robot)
    )
    assert np.linalg.norm(ours - theirs, axis=1).max() == pytest.approx(0.05, abs=0.001)


def test_an_interrupted_recording_goes_on_with_the_next_scene(tmp_path):
    rig = sim_rig(RobotSpec.named("panda+robotiq_2f85"), intrinsics=sim_intrinsics(8, 8))
    for count in (1, 2):
        record(tmp_path / "data", count, rig, "lift", seed=7)
    assert [episode.name for episode in Dataset(tmp_path / "data").episodes] == ["episode_7", "episode_8"]


def test_grids_share_their_work():
    jobs = plan([Grid.find("table1_cpu"), Grid.find("table2_cpu")]).values()
    counts = [sum(isinstance(job, kind) for job in jobs) for kind in (Recording, Training, Cell)]
    assert counts == [1, 4, 13]  # Mirage runs the naive weights; Shadow has one policy for each target


@pytest.mark.parametrize("path", sorted(share_dir().glob("config/experiments/*.yaml")), ids=lambda path: path.stem)
def test_each_shipped_grid_is_sound(path):
    grid = Grid.find(path.stem)
    assert grid.episodes >= 100 and grid.first_scene >= 1_000_000


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tasks": ["stak"]}, "Did you mean 'stack'"),
        ({"robots": ["ur5+robotiq_2f85"]}, "Did you mean 'ur5e'"),
        ({"robots": []}, "no robot to run on"),
        ({"placements": {"ur5e": [0, 0, 0, 0]}}, "Unknown target"),
        ({"methods": ["shade"]}, "'shadow', 'naive'"),
        ({"simulator": "mujoco"}, "pybullet, robosuite"),
        ({"seeds": list(range(200)), "variants": [str(i) for i in range(60)]}, "limit is 10,000"),
        ({"variants": {"a": {"elbow": 0.05}}}, "no joint to spare"),
        ({"variants": {"a": {"train_on_target": True}}}, "no robot to transfer to"),
        ({"tasks": {"stack": {"dataset": "absent"}}}, "does not exist"),
        ({"tasks": {"stack": {"dataset": "a", "replay": "b"}}}, "not both"),
    ],
)
def test_a_wrong_grid_is_refused_before_any_work(change, message, tmp_path):
    (tmp_path / "grid.yaml").write_text(json.dumps({"tasks": ["stack"], "robots": ["ur5e+robotiq_2f85"]} | change))
    with pytest.raises(ShadowError, match=message):
        plan([Grid.load(tmp_path / "grid.yaml")])
