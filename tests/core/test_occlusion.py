from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks._occluded import SOURCE, TARGET, Studio, as_measured, settings_for
from shadow_core.edit import Editor
from shadow_core.errors import MismatchError
from shadow_core.placement import rig_role
from shadow_core.poses import Pose
from shadow_sim.rigs import sim_intrinsics

LENS, PAINT = sim_intrinsics(320, 240), (255, 0, 255)
SETTINGS = settings_for(LENS, LENS.size).replace(colour=PAINT)


@pytest.fixture(scope="module")
def studios():
    """Each role's rig, and its shots of the same scenes."""
    return [(s.rig, [s.shoot(seed) for seed in range(3)]) for s in (Studio(SOURCE, LENS), Studio(TARGET, LENS))]


def edit(rig, shot, settings=SETTINGS, error=(0, 0, 0)):
    camera = rig.calibration()["camera"]
    believed = camera.extrinsics.replace(**(camera.extrinsics.pose @ Pose.from_quat(error)).to_fields())
    editor = Editor.for_deployment(settings, rig.robot, {"camera": camera.replace(extrinsics=believed)})
    return editor.apply({"camera": shot.rgb}, shot.state, {"camera": shot.depth_mm}).images["camera"]


def painted(*arguments, **options):
    return (edit(*arguments, **options) == PAINT).all(axis=2)


@pytest.mark.parametrize("error", [(0, 0, 0), (0.01, 0, 0), (0, -0.01, 0), (0, 0, -0.01)])
def test_an_object_in_front_stays_and_no_more_of_the_robot_shows(studios, error):
    for rig, shots in studios:
        for shot in (as_measured(shot, LENS, np.random.default_rng(0)) for shot in shots):
            plain, deep = (painted(rig, shot, s, error) for s in (SETTINGS.replace(depth=()), SETTINGS))
            hidden = plain & shot.thing
            assert hidden.sum() > 100 and deep[hidden].mean() < 0.02
            assert np.array_equal(deep[shot.robot], plain[shot.robot])


@pytest.mark.parametrize("size", [LENS.size, (84, 84)])
def test_both_roles_give_the_same_picture(studios, size):
    (source, shots), (target, others) = studios
    for shot, other in zip(shots, others, strict=True):
        pictures = [edit(*pair, SETTINGS.replace(size=size)) for pair in ((source, shot), (target, other))]
        assert (pictures[0] != pictures[1]).any(axis=2).mean() < 0.002
        assert (pictures[0] != edit(source, shot, SETTINGS.replace(size=size, depth=()))).any()


def test_an_object_with_a_busy_pattern_stays(studios):
    rig, (shot, *_) = studios[0]
    pattern = np.random.default_rng(0).integers(1, 255, shot.rgb.shape, np.uint8)
    shot = replace(shot, rgb=np.where(shot.thing[..., None], pattern, shot.rgb))
    assert painted(rig, shot)[shot.thing].mean() < 0.02


def test_holes_and_specks_give_the_plain_mask(studios):
    rig, (shot, *_) = studios[0]
    specks = np.where(np.random.default_rng(0).random(shot.robot.shape) < 0.1, 300, 0).astype(np.uint16)
    for depth_mm in (0 * specks, specks):
        assert np.array_equal(edit(rig, replace(shot, depth_mm=depth_mm)), edit(rig, shot, SETTINGS.replace(depth=())))


def test_depth_is_undistorted_with_the_frame():
    lens = LENS.replace(cx=120, distortion=(-0.3, 0.05, 0, 0, 0))
    studio, settings = Studio(SOURCE, lens), settings_for(lens, (240, 240)).replace(colour=PAINT)
    shot = studio.shoot(0)
    red = cv2.inRange(edit(studio.rig, shot, settings.replace(method="naive")), (100, 0, 0), (255, 30, 30))
    red = cv2.erode(red, None) > 0
    assert painted(studio.rig, shot, settings.replace(depth=()))[red].sum() > 100
    assert not painted(studio.rig, shot, settings)[red].any()


def test_missing_depth_is_refused(studios):
    rig, (shot, *_) = studios[1]
    with pytest.raises(MismatchError, match="Set `depth: true`"):
        rig_role(SETTINGS, rig)
    assert rig_role(SETTINGS.replace(method="naive"), rig).index == 1
    with pytest.raises(MismatchError, match="'camera' gave none"):
        Editor.for_source(SETTINGS).apply({"camera": shot.rgb}, shot.state)
    with pytest.raises(MismatchError, match="The depth image is 160x120"):
        edit(rig, replace(shot, depth_mm=shot.depth_mm[::2, ::2]))


def test_mirage_draws_the_source_behind_the_object(studios):
    (_, truths), (rig, shots) = studios
    mirage = SETTINGS.replace(method="mirage")
    for truth, shot in zip(truths, shots, strict=True):
        same = [(edit(rig, shot, s) == truth.rgb).all(axis=2)[truth.thing] for s in (mirage, mirage.replace(depth=()))]
        assert same[0].mean() > 0.98 and same[1].mean() < 0.6
