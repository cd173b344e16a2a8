"""Correcting a dataset's calibration, and taking that back."""

import pytest

from shadow_core.errors import ShadowError
from shadow_data.dataset import Dataset
from tests.data import bags
from tests.data.test_commands import run


def test_each_correction_can_be_taken_back(tmp_path):
    for number, name in enumerate("abc"):
        bags.write(tmp_path / "bags" / name, bags.episode(0.5, lambda t, number=number: bags.steady(t + number)))
    run("convert", tmp_path / "bags", "--out", path := tmp_path / "dataset", "--robot", bags.ROBOT)
    original = Dataset(path).digest()

    def apply(*arguments, x=None):
        if x:
            bags.EXTRINSICS.replace(translation=(x, 0.4, 0.7)).save(tmp_path / "pose.yaml")
        run("calibrate", "apply", path, *arguments, *(["--extrinsics", tmp_path / "pose.yaml"] if x else []))
        return [episode.cameras["camera"].extrinsics.translation[0] for episode in Dataset(path).episodes]

    assert apply(x=1.1) == [1.1, 1.1, 1.1]
    assert Dataset(path).digest() != original
    assert apply("b", "c", x=1.2) == [1.1, 1.2, 1.2]
    assert apply("b", x=1.2) == [1.1, 1.2, 1.2]  # changes nothing, so there is nothing more to undo
    assert apply("c", "--undo") == [1.1, 1.2, 1.1]
    assert apply("--undo") == [1.1, 1.1, 1.1]
    assert apply("--undo") == [1.3, 1.3, 1.3]
    assert Dataset(path).digest() == original
    with pytest.raises(ShadowError, match="no correction to undo"):
        apply("--undo")
    with pytest.raises(ShadowError, match="Leave out --extrinsics"):
        apply("--undo", x=1.0)
