import pytest

from benchmarks._demonstrations import source_rig
from shadow_training.demonstrations import record


@pytest.fixture(scope="session")
def demonstrations(tmp_path_factory):
    """Four of stacking turned cubes, seen by two cameras."""
    rig = source_rig(48)
    scene = rig.cameras["camera"]
    beside = scene.extrinsics.replace(translation=(1.1, 0.3, 0.6), child_frame="side_optical_frame")
    rig = rig.replace(cameras={"camera": scene, "side": scene.replace(extrinsics=beside)})
    return record(tmp_path_factory.mktemp("learning") / "dataset", 4, rig, "stack_turned")
