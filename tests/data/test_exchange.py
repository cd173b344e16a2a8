"""Other projects' formats: robomimic in, and three edited exports out."""

import json

import cv2
import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.spatial.transform import Rotation

from shadow_core.edit import Editor
from shadow_core.edit_settings import EditSettings, PlacedRobot
from shadow_core.errors import ConfigError
from shadow_core.poses import Pose
from shadow_core.specs import RobotSpec
from shadow_data.dataset import Dataset
from shadow_data.dataset_writer import DatasetWriter
from shadow_data.exports import Edited, export
from shadow_data.robomimic import ImportOptions, import_robomimic
from tests.data import bags
from tests.data.bags import converted, episode, steady, write
from tests.data.test_durability import assert_replay_buffer

# The first camera looks along the world's -x, upright. The second looks out of the hand.
SCENE = """<mujoco><worldbody>
  <camera name="agentview" pos="1 0 1.3" quat="0.5 0.5 0.5 0.5"/>
  <body name="robot0_base" pos="-0.5 0 0.9"><body name="link" pos="0 0 0.3"><joint name="j"/>
    <body name="robot0_right_hand" pos="0 0 0.1" quat="0.924 0 0 -0.383">
      <camera name="robot0_eye_in_hand" pos="0.05 0 0" quat="0 1 0 0" fovy="90"/>
  </body></body></body>
</worldbody></mujoco>"""
JOINTS = np.array([steady(t)[:7] + np.eye(7)[5] * 1.3 for t in np.arange(5) / 20])  # the sixth is past half a turn


def write_robomimic(path, robots=("Panda",), without=(), tool_error=0.0):
    tools = [bags.robot().tool_pose(row).translation + np.array([-0.5, tool_error, 0.9]) for row in JOINTS]
    observations = {
        "robot0_joint_pos_sin": np.sin(JOINTS),
        "robot0_joint_pos_cos": np.cos(JOINTS),
        "robot0_eef_pos": np.array(tools),
        "robot0_gripper_qpos": np.outer([0.04, 0.04, 0.03, 0.02, 0.02], (1, -1)),
        "robot0_eye_in_hand_image": np.array([bags.picture(t)[:20, :20] for t in range(5)]),
        "agentview_image": np.array([bags.picture(t) for t in range(5)]),
    }
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs["env_args"] = json.dumps({"env_kwargs": {"robots": robots, "control_freq": 20}})
        file["mask/valid"] = np.array(["demo_10"], "S")
        for name in ("demo_10", "demo_2"):
            demo = file.create_group(f"data/{name}")
            demo.attrs["model_file"], demo["actions"] = SCENE, np.outer([-1, 1, 0, 1], np.ones(7))
            for key in (key for key in observations if not key.endswith(without)):
                demo[f"obs/{key}"], demo[f"next_obs/{key}"] = observations[key][:-1], observations[key][1:]
    return path


def test_import(tmp_path):
    path, out = write_robomimic(tmp_path / "stack.hdf5"), tmp_path / "out"
    assert import_robomimic(path, out) == ["demo_2", "demo_10"]
    assert import_robomimic(path, out) == []
    assert import_robomimic(path, tmp_path / "valid", ImportOptions(filter_key="valid")) == ["demo_10"]
    dataset = Dataset(out)
    assert (dataset.robot.name, dataset.rate, dataset.camera_names) == (
        bags.ROBOT,
        20,
        ("agentview", "robot0_eye_in_hand"),
    )
    np.testing.assert_allclose(dataset.joints[:4], JOINTS[:4])
    np.testing.assert_allclose(dataset.width[:4], [0.08, 0.08, 0.06, 0.04])
    np.testing.assert_allclose(dataset.action[:4, :3], [bags.robot().tool_pose(row).translation for row in JOINTS[1:]])
    np.testing.assert_allclose(dataset.action[:4, 9], [0.08, 0, 0, 0])
    np.testing.assert_array_equal(dataset.frame(7, "agentview"), bags.picture(3))
    scene, hand = dataset.episodes[0].cameras.values()
    assert scene.extrinsics.pose == Pose.looking_at((1.5, 0, 0.4), (0, 0, 0.4))
    assert (hand.extrinsics.parent_frame, hand.extrinsics.pose) == ("panda_mount", Pose.from_quat((0.05, 0, 0)))
    assert (hand.intrinsics.fx, hand.intrinsics.cx) == pytest.approx((10, 9.5))
    assert_replay_buffer(out)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"robots": ("Panda", "Panda")}, "2 arms"),
        ({"robots": "Jaco"}, "names a Jaco.*--robot"),
        ({"without": ("image",)}, "no images.*dataset_states_to_obs"),
        ({"without": ("",)}, "states only"),
        ({"without": ("agentview_image",)}, "must be fixed in the scene"),
        ({"tool_error": 0.05}, "5 cm from that of panda"),
    ],
)
def test_import_refusals(tmp_path, changes, message):
    with pytest.raises(ConfigError, match=message):
        import_robomimic(write_robomimic(tmp_path / "a.hdf5", **changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    """Three episodes, of which the first is excluded, and the pictures that an export must hold."""
    folder = tmp_path_factory.mktemp("export") / "bags"
    for number in range(3):
        write(folder / f"run{number}", episode(1, lambda t, number=number: steady(t + number - 1.5)))
    path = converted(folder)[0].path
    with DatasetWriter(path) as writer:
        writer.set_excluded(["run0"], True)
    dataset, target = Dataset(path), PlacedRobot(robot=RobotSpec.named("ur5e+robotiq_2f85"))
    settings = EditSettings(source=dataset.robot, targets=(target,), cameras=dataset.episodes[0].cameras, size=(40, 30))
    editor = Editor.for_source(settings)

    def edit(_, step):
        return editor.apply({"camera": dataset.frame(step, "camera")}, dataset.state(step))

    pictures = np.array([edit(None, step).images["camera"] for step in range(10, 30)])
    assert 0.05 < (pictures == 0).all(axis=-1).mean() < 0.6
    return Edited(dataset, settings, edit, "stack the cubes"), pictures, dataset.action[10:]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that an episode spans several, as a long one does."""
    monkeypatch.setattr("shadow_data.exports.edited._BATCH_BYTES", 3 * 40 * 30 * 3)


def test_zarr_export(edited, tmp_path):
    source, pictures, actions = edited
    export(source, "zarr", tmp_path / "out")
    root = assert_replay_buffer(tmp_path / "out")
    assert (sorted(root["data"]), root["meta/episode_ends"][:].tolist()) == (["action", "image", "state"], [10, 20])
    np.testing.assert_array_equal(root["data/image"][:], pictures)
    np.testing.assert_allclose(root["data/action"][:], actions, atol=1e-6)
    np.testing.assert_allclose(root["data/state"][1:10], actions[:9], atol=1e-6)
    assert EditSettings.load(tmp_path / "out/shadow_edit.yaml") == source.settings
    with pytest.raises(ConfigError, match="exists"):
        export(source, "lerobot", tmp_path / "out")


def test_robomimic_export(edited, tmp_path):
    source, pictures, actions = edited
    export(source, "robomimic", tmp_path / "out.hdf5")
    with h5py.File(tmp_path / "out.hdf5") as file:
        assert (list(file["data"]), file["data"].attrs["total"]) == (["demo_0", "demo_1"], 20)
        assert json.loads(file["data"].attrs["env_args"])["env_name"] == "stack the cubes"
        images, stored = (
            np.concatenate([d[key] for d in file["data"].values()]) for key in ("obs/camera_image", "actions")
        )
    np.testing.assert_array_equal(images, pictures)
    np.testing.assert_allclose(stored[:, :3], actions[:, :3])
    np.testing.assert_allclose(
        Rotation.from_rotvec(stored[:, 3:6]).as_matrix()[:, :2].reshape(-1, 6), actions[:, 3:9], atol=1e-9
    )
    np.testing.assert_allclose(stored[:, 6], -1)
    assert np.abs(np.diff(stored[:, 3:6], axis=0)).max() < 0.1, "the tool passes through half a turn without a jump"


def test_lerobot_export(edited, tmp_path):
    source, pictures, actions = edited
    export(source, "lerobot", out := tmp_path / "out")
    info, stats = (json.loads((out / f"meta/{name}.json").read_text()) for name in ("info", "stats"))
    assert (info["codebase_version"], info["fps"], info["total_episodes"], info["total_frames"]) == ("v3.0", 10, 2, 20)
    second = pq.read_table(out / "meta/episodes/chunk-000/file-000.parquet").to_pylist()[1]
    assert (second["dataset_from_index"], second["dataset_to_index"], second["tasks"]) == (10, 20, ["stack the cubes"])
    file = info["data_path"].format(chunk_index=second["data/chunk_index"], file_index=second["data/file_index"])
    table = pq.read_table(out / file).to_pydict()
    assert pq.read_metadata(out / file).num_row_groups == 2
    assert table.keys() == info["features"].keys() == stats.keys()
    assert (table["index"], table["frame_index"]) == (list(range(20)), 2 * list(range(10)))
    pngs = [np.frombuffer(image["bytes"], np.uint8) for image in table["observation.images.camera"]]
    np.testing.assert_array_equal([cv2.imdecode(png, cv2.IMREAD_COLOR_RGB) for png in pngs], pictures)
    np.testing.assert_allclose(table["action"], actions, atol=1e-6)
    for name in ("min", "max", "mean", "std"):
        expected = getattr(pictures / 255, name)(axis=(0, 1, 2))
        np.testing.assert_allclose(stats["observation.images.camera"][name], expected.reshape(3, 1, 1), atol=1e-6)
    tasks = pq.read_table(out / "meta/tasks.parquet")
    assert (tasks.schema.pandas_metadata["index_columns"], tasks["task"].to_pylist()) == (["task"], ["stack the cubes"])


def test_a_large_lerobot_export_goes_on_in_further_files(edited, tmp_path, monkeypatch):
    monkeypatch.setattr("shadow_data.exports.lerobot._FILE_MB", 0)
    monkeypatch.setattr("shadow_data.exports.lerobot._GROUP_MB", 0)
    monkeypatch.setattr("shadow_data.exports.lerobot._EPISODES_AT_ONCE", 1)
    export(edited[0], "lerobot", out := tmp_path / "out")
    listed = pq.read_table(out / "meta/episodes/chunk-000/file-000.parquet").to_pydict()
    assert listed["data/file_index"] == [0, 1]
    second = pq.read_table(out / "data/chunk-000/file-001.parquet").to_pydict()
    assert (second["index"], second["episode_index"]) == (list(range(10, 20)), [1] * 10)


def test_a_failed_export_leaves_nothing(edited, tmp_path):
    def fail(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        export(Edited(edited[0].dataset, edited[0].settings, fail), "zarr", tmp_path / "out")
    assert not list(tmp_path.iterdir())
