"""No demonstration is lost to a kill, a full disk, a bad neighbour or a second run."""

import json
import resource
import shutil
import subprocess
import sys
import threading
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import zarr

from shadow_core.files import share_dir
from shadow_core.rig import Rig
from shadow_data import arrays, dataset_writer
from shadow_data.bags import types
from shadow_data.bags.bag import BagReader, find_bags
from shadow_data.bags.storage import BagError
from shadow_data.convert import convert
from shadow_data.dataset import Dataset, DatasetError
from shadow_data.dataset_writer import DatasetWriter
from shadow_data.episode_bag import EpisodeBag
from shadow_data.recorded_rig import RecordedRig
from tests.data import bags
from tests.data.bags import converted, episode, steady, write


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three") / "bags"
    for number in range(3):
        write(folder / f"run{number}", episode(1, lambda t, number=number: steady(t + number)))
    return folder, converted(folder)[0]


def assert_replay_buffer(path):
    """What Diffusion Policy's `ReplayBuffer` demands of a store."""
    root = zarr.open_group(path, mode="r")
    ends = root["meta/episode_ends"][:]
    assert root.metadata.zarr_format == 2
    assert ends.dtype == np.int64
    assert not list(root["data"].groups())
    assert {array.shape[0] for _, array in root["data"].arrays()} == {ends[-1]}
    return root


def assert_same(path, expected):
    dataset, root = Dataset(path), assert_replay_buffer(path)
    assert dataset.digest() == expected.digest()
    for name in ("joints", "width", "stamp", "action"):
        np.testing.assert_array_equal(root[f"data/{name}"][:], getattr(expected, name))
    np.testing.assert_array_equal(root["data/image"][:], [expected.frame(i, "camera") for i in range(expected.steps)])
    assert root["meta/episode_ends"][:].tolist() == [episode.stop for episode in expected.episodes]


@pytest.mark.parametrize("shape", [(), (7,)])
def test_arrays_are_the_zarr_librarys(tmp_path, shape):
    rng = np.random.default_rng(0)
    values, ours = rng.normal(size=(13_000, *shape)), tmp_path / "ours/data/numbers"
    for start, stop in pairwise([0, 1, 4095, 4096, 4100, 12_288, 13_000]):
        arrays.write_rows(ours, start, rng.normal(size=(5000, *shape)))  # an interrupted commit
        arrays.write_rows(ours, start, values[start:stop])
        np.testing.assert_array_equal(zarr.open_group(tmp_path / "ours", mode="r")["data/numbers"][:], values[:stop])
    layout = {"chunks": (4096, *shape), "fill_value": np.nan, "compressors": None, "zarr_format": 2}
    zarr.create_array(tmp_path / "theirs", data=values, **layout)
    assert json.loads((ours / ".zarray").read_text()) == json.loads((tmp_path / "theirs/.zarray").read_text())
    np.testing.assert_array_equal(arrays.read_rows(tmp_path / "theirs", 9000), values[:9000])
    with pytest.raises(ValueError, match="never written"):
        arrays.read_rows(tmp_path / "theirs", 13_001)


def test_only_new_bags_are_converted(three, tmp_path):
    folder, expected = three
    converted(folder / "run0", tmp_path / "out")
    first = (tmp_path / "out/data/image/0.0.0.0").stat()
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert len(converted(moved, tmp_path / "out")[1]) == 2
    assert converted(moved, tmp_path / "out")[1] == []
    assert (tmp_path / "out/data/image/0.0.0.0").stat().st_mtime_ns == first.st_mtime_ns
    assert_same(tmp_path / "out", expected)


def test_bags_of_one_name_are_both_kept(three, tmp_path):
    for number in range(2):
        shutil.copytree(three[0] / f"run{number}", tmp_path / f"days/{number}/episode")
    assert [e.name for e in converted(tmp_path / "days")[0].episodes] == ["episode", "episode-2"]


def test_bad_bags_are_named_and_the_others_convert(three, tmp_path):
    folder = shutil.copytree(three[0], tmp_path / "bags")
    (folder / "junk.mcap").write_text("not a bag at all")
    (folder / "emptied").mkdir()
    (folder / "emptied/metadata.yaml").touch()
    small = bags.images(1, form=lambda t: bags.raw(bags.picture(t)[::2, ::2].copy(), "rgb8"))
    write(folder / "run1b", episode(1, images=small, info=bags.info(lens=bags.INTRINSICS.resized(32, 24))))
    write(folder / "run1c", episode(1, images=bags.images(1)[:20] + small[20:]))
    with pytest.raises(BagError, match="4 of 7 bags left out") as caught:
        converted(folder, tmp_path / "out")
    for part in ("junk.mcap is not an MCAP", "emptied: It is no bag", "run1b: It has the cameras", "run1c: A frame of"):
        assert part in str(caught.value)
    assert_same(tmp_path / "out", three[1])


def test_a_folder_that_may_not_be_read_stops_no_other_bag(three, tmp_path, monkeypatch):
    folder = shutil.copytree(three[0], tmp_path / "disk")
    for name in (closed := ("lost+found", "private")):
        (folder / name).mkdir()
    monkeypatch.setattr("os.access", lambda path, _: Path(path).name not in closed)  # root may read anything
    with pytest.raises(BagError, match=r"1 of 4 bags left out.\n.*private: This user has no permission"):
        converted(folder, tmp_path / "out")
    assert_same(tmp_path / "out", three[1])


def test_one_broken_frame_costs_one_step(tmp_path):
    def form(t):
        return bags.compressed(bags.picture(t)[..., ::-1], ".png", "png", b"junk" if t == 0.5 else b"")

    dataset, (findings,) = converted(write(tmp_path / "run", episode(images=bags.images(form=form))))
    times = np.r_[0:5, 6:20] / 10
    assert findings.warnings == ("1 of its frames could not be decoded",)
    np.testing.assert_allclose(dataset.joints, [steady(t)[:7] for t in times], atol=1e-9)
    np.testing.assert_array_equal(dataset.frames(dataset.episodes[0], "camera"), [bags.picture(t) for t in times])


def test_a_missing_split_is_named(tmp_path):
    folder = bags.write_split(tmp_path / "run", episode(), splits=6)
    (folder / "metadata.yaml").write_text("relative_file_paths: [" + ", ".join(f.name for f in folder.iterdir()) + "]")
    for number in (2, 5):
        (folder / f"run_{number}.mcap").unlink()
    assert converted(folder)[1][0].warnings[:2] == ("the split after 1 is missing", "the split after 4 is missing")


def test_splits_named_one_by_one_are_one_bag(tmp_path):
    (bag,) = find_bags(sorted(bags.write_split(tmp_path / "run", episode(1)).iterdir()))
    assert [file.name for file in bag.files] == [f"run_{number}.mcap" for number in range(12)]


def test_other_peoples_folders_and_busy_datasets_are_left_alone(three, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(DatasetError, match="not a dataset"):
        convert([three[0]], tmp_path)
    with DatasetWriter(three[1].path), pytest.raises(DatasetError, match="Another process"):
        convert([three[0]], three[1].path)


def test_a_conversion_that_stops_at_any_write_is_readable_and_finishes_later(three, tmp_path, monkeypatch):
    """The store is copied before each file is put in place: that is what a kill at that moment leaves."""
    folder, expected = three
    out, states, replace = tmp_path / "out", [], dataset_writer.os.replace

    one_at_a_time, in_flux = threading.Lock(), shutil.ignore_patterns("*.camera.*", "*.partial")

    def copy_then_replace(source, target):
        with one_at_a_time:
            if "/image/" not in str(target) or str(target).endswith(("/.zarray", "5.0.0.0")):
                states.append(shutil.copytree(out, tmp_path / f"state{len(states)}", ignore=in_flux))
            replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(dataset_writer, "COMMIT_SECONDS", 0)
        patch.setattr(dataset_writer.os, "replace", copy_then_replace)
        converted(folder, out)
    assert len(states) > 30
    for number, state in enumerate(states):
        if (state / "shadow.json").exists() and (partial := Dataset(state)).steps:
            np.testing.assert_array_equal(partial.action, expected.action[: partial.steps])
            np.testing.assert_array_equal(
                partial.frame(partial.steps - 1, "camera"), expected.frame(partial.steps - 1, "camera")
            )
        if number % 5 == 0:
            converted(folder, state)
            assert_same(state, expected)


def test_kill_9_loses_no_episode_and_at_most_the_last_second(tmp_path, namespace):
    rig = share_dir() / "config/rigs/sim_panda.yaml"
    command = [sys.executable, "-m", "tests.data.live_recording", rig, tmp_path / "bags", namespace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as process:
        try:
            last = int(process.stdout.readline())
        finally:
            process.kill()
    dataset, (finished, torn) = converted(tmp_path / "bags", robot=None, keep_idle=True, rate=5)
    assert not any("cut short" in warning for warning in finished.warnings)
    assert "episode_0001_0.mcap is cut short" in torn.warnings
    assert dataset.stamp[-1] > last / 1e9 - 1


def test_a_full_disk_keeps_what_was_written(tmp_path):
    rig = RecordedRig.of(Rig.load(share_dir() / "config/rigs/sim_panda.yaml"))
    bag, rng, limits = (
        EpisodeBag(tmp_path, rig, "/", 0),
        np.random.default_rng(0),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, limits[1]))  # Python ignores the signal, so the write fails
    try:
        for number in range(60):
            bag.write("/noise", types.STRING, number, b"\0\1\0\0" + rng.bytes(100_000))
        bag.close(kept=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"{bag.folder} holds the episode up to then" in bag.fault
    with BagReader(*find_bags([bag.folder])) as reader:
        assert [time for topic, time, *_ in reader.records() if topic.name == "/noise"][:32] == list(range(32))
        assert reader.damage == ["episode_0000_0.mcap is cut short"]
