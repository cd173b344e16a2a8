"""The commands as a lab uses them."""

import json
import shutil

import cv2
import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

from shadow_bringup.cli import build
from shadow_core.errors import ShadowError
from shadow_core.files import share_dir
from shadow_core.outlines import REAL_RGB
from shadow_core.poses import Pose
from shadow_data.conversion.options import Options
from shadow_data.convert import convert
from shadow_data.dataset import Dataset
from shadow_data.mask_fit import MaskScorer, mask_fits
from tests.data import bags
from tests.data.bags import episode, steady, write
from tests.data.test_exchange import write_robomimic
from tests.helpers import refused, shadow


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


def test_a_renamed_bag_is_pointed_out(folder, dataset, tmp_path):
    renamed = shutil.copytree(folder / "day2_a", tmp_path / "renamed")
    assert "such as renamed after day2_a" in run("convert", renamed, "--out", dataset, "--robot", bags.ROBOT)


def test_masks_score_alike_while_converting_and_later(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(MaskScorer, "__call__", lambda _, *shown: repr([(p.sum(), s.joints) for p, s in shown[1:]]))
    outcomes = convert([folder], tmp_path / "out", Options(robot=bags.robot().spec), masks=True)
    assert {e.name: e.mask for outcome in outcomes for e in outcome.added} == mask_fits(Dataset(tmp_path / "out"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("convert {bags} --out new", "All 3 bags were left out, for one cause"),
        ("convert {bags} --out file/new", "Cannot write to"),
        ("inspect dataset --episode day2_a", "Add --sheet"),
        ("inspect {bags} --masks", "need a dataset"),
        ("exclude {bags} day2_a", "is not a dataset"),
        ("export dataset --format zarr --method naive --out file/new", "Cannot write to"),
        ("export dataset --format robomimic --method naive --out file", "file exists"),
        ("import {bags} --out new", "Bags go through `shadow convert`"),
        ("import file --out new --size 64", "--size needs --replay-on"),
        ("import file --out new --camera agentview", "is not an HDF5 file"),
        ("replay {bags} --rig {rig}", "holds 3 bags"),
        ("replay {bags}/day2_a --rig {rig}", "goes through `shadow convert` first"),
        ("replay dataset --rig {rig} --episode day2_*", "fits 2 episodes"),
        ("replay dataset --rig {rig} --video file/new.mp4", "Cannot write to"),
        ("edit pictures --robot panda --out new", "lacks color and joints.csv"),
    ],
)
def test_a_mistake_gets_its_message_and_leaves_nothing(folder, dataset, monkeypatch, command, message):
    monkeypatch.chdir(home := dataset.parent)
    (home / "pictures").mkdir()
    for name in ("file", "pictures/a.jpg"):
        (home / name).touch()
    before, rig = sorted(home.rglob("*")), share_dir() / "config/rigs/sim_panda.yaml"
    assert message in refused(*(word.format(bags=folder, rig=rig) for word in command.split()))
    assert sorted(home.rglob("*")) == before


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
    cut = json.loads(run("inspect", folder / "day2_a", "--json", "--robot", bags.ROBOT, "--rate", 5, "--span", "0:0.7"))
    assert cut["episodes"][0]["steps"] == 4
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
    assert "action is missing or damaged" in refused("convert", dataset.parent, "--out", dataset)
