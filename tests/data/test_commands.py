"""The commands as a lab uses them."""

import json

import cv2
import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

from shadow_bringup.cli import build
from shadow_core.errors import ShadowError
from shadow_core.outlines import REAL_RGB
from shadow_core.poses import Pose
from shadow_data.dataset import Dataset
from tests.data import bags
from tests.data.bags import episode, steady, write
from tests.data.test_exchange import write_robomimic
from tests.helpers import shadow


def run(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    for number, name in enumerate(["day1_[red]", "day2_a", "day2_b"]):
        write(folder / name, episode(1, lambda t, number=number: steady(t + number)))
    return folder


@pytest.fixture
def dataset(folder, tmp_path):
    run("convert", folder, "--out", tmp_path / "dataset", "--robot", bags.ROBOT)
    return tmp_path / "dataset"


def test_the_exit_status_says_that_a_bag_was_left_out(folder, tmp_path):
    bad = write(tmp_path / "bad", episode(1, images=[]))
    done = shadow("convert", bad, folder, "--out", tmp_path / "out", "--robot", bags.ROBOT, check=False)
    assert done.returncode == 1
    assert f"1 of 4 bags left out.\n  {bad}: It has no colour images" in done.stderr
    assert "day1_[red]" in done.stdout
    assert "Added 3 episodes of 30 steps" in done.stdout


def test_flags_that_come_too_late_are_not_silently_ignored(folder, dataset):
    again = ("convert", folder, "--out", dataset, "--robot", bags.ROBOT)
    assert run(*again) == f"{dataset} already had 3 bags.\n"
    assert "change nothing there" in run(*again, "--keep-idle")


def test_exclude_and_take_back(dataset):
    before = Dataset(dataset).digest()
    assert "In use: 1 of 3" in run("exclude", dataset, "day2_*")
    assert [e.name for e in Dataset(dataset).episodes] == ["day1_[red]"]
    assert Dataset(dataset).digest() != before
    assert [e["excluded"] for e in json.loads(run("inspect", dataset, "--json"))["episodes"]] == [False, True, True]
    with pytest.raises(ShadowError, match="Did you mean 'day2_a'"):
        run("exclude", dataset, "day2-a")
    run("exclude", dataset, "day1_[red]", "day2_a", "day2_b", "--undo")
    assert Dataset(dataset).digest() == before


def outline(sheet):
    return (cv2.imread(str(sheet), cv2.IMREAD_COLOR_RGB) == REAL_RGB).all(axis=-1)


def test_the_sheet_follows_the_calibration(folder, dataset, tmp_path):
    shifted = bags.EXTRINSICS.replace(**(bags.BASE_FROM_CAMERA @ Pose.from_quat((0.1, 0, 0))).to_fields())
    shifted.save(tmp_path / "shifted.yaml")
    run("inspect", folder / "day2_a", "--robot", bags.ROBOT, "--sheet", tmp_path / "bag.png")
    run("inspect", dataset, "--episode", "day2_a", "--sheet", tmp_path / "before.png")
    run("calibrate", "apply", dataset, "day2_*", "--extrinsics", tmp_path / "shifted.yaml")
    run("inspect", dataset, "--episode", "day2_a", "--sheet", tmp_path / "after.png")
    bag, before, after = (outline(tmp_path / f"{name}.png")[:, :384] for name in ("bag", "before", "after"))
    np.testing.assert_array_equal(bag, before)
    # 10 cm at about 1.1 m, with a focal length of 300 px on the sheet
    assert np.nonzero(before)[1].mean() - np.nonzero(after)[1].mean() == pytest.approx(27, abs=6)
    assert [e.cameras["camera"].extrinsics == shifted for e in Dataset(dataset).episodes] == [False, True, True]
    with pytest.raises(ShadowError, match="different calibrations"):
        run("calibrate", "apply", dataset, "--extrinsics", tmp_path / "shifted.yaml")
    with pytest.raises(ShadowError, match="exists"):
        run("inspect", dataset, "--sheet", tmp_path / "after.png")


def test_inspect_says_what_a_bag_holds_and_why_it_does_not_convert(folder):
    bag = json.loads(run("inspect", folder / "day2_a", "--json"))
    images = next(topic for topic in bag["topics"] if topic["name"] == "/cam/image_raw")
    assert (images["messages"], images["size"], images["encoding"]) == (30, [64, 48], "rgb8")
    assert "--robot" in bag["fault"]
    every = json.loads(run("inspect", folder, "--json", "--robot", bags.ROBOT))["bags"]
    assert [(bag["fault"], bag["episodes"][0]["steps"]) for bag in every] == [(None, 10)] * 3
    assert "64x48 rgb8" in run("inspect", folder)


def test_import_then_export(tmp_path):
    run("import", write_robomimic(tmp_path / "in.hdf5"), "--out", tmp_path / "dataset", "--camera", "agentview")
    run(
        "export",
        tmp_path / "dataset",
        "--format",
        "robomimic",
        "--out",
        tmp_path / "out.hdf5",
        "--method",
        "black_only",
        "--size",
        "32x24",
    )
    with h5py.File(tmp_path / "out.hdf5") as file:
        images = file["data/demo_1/obs/agentview_image"][:]
    assert images.shape == (4, 24, 32, 3)
    assert 0 < (images == 0).all(axis=-1).mean() < 0.5


def test_a_damaged_dataset_is_named(dataset):
    (dataset / "data/image/3.0.0.0").write_bytes(b"short")
    (dataset / "data/action/0.0").unlink()
    with pytest.raises(ShadowError, match=r"3\.0\.0\.0 is missing or damaged"):
        Dataset(dataset).frame(3, "camera")
    with pytest.raises(ShadowError, match="action is missing or damaged"):
        _ = Dataset(dataset).action
