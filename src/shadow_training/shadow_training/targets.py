"""The edit that a policy's target robots imply."""

from collections.abc import Sequence

from shadow_core.edit_settings import EditSettings, PlacedRobot
from shadow_core.errors import ConfigError, unknown
from shadow_data.dataset import Dataset, DatasetError


def edit_settings(
    dataset: Dataset,
    targets: Sequence[PlacedRobot],
    method: str = "shadow",
    size: tuple[int, int] = (84, 84),
    cameras: Sequence[str] = (),
    margin: int | None = None,
    depth: bool = False,
) -> EditSettings:
    """With the latest episode's calibration. The scene camera is always seen; by default the others are too."""
    for name in set(cameras) - set(dataset.camera_names):
        raise ConfigError(unknown("camera", name, dataset.camera_names))
    if method == "shadow" and not targets:
        raise ConfigError("The method shadow needs a robot to transfer to. Give one with --target.")
    scene, calibration = dataset.camera_names[0], dataset.episodes[-1].cameras
    seen = {name: calibration[name] for name in dataset.camera_names if name in (scene, *cameras) or not cameras}
    deep = tuple(name for name in seen if depth and name in dataset.index.depth)
    if depth and not deep:
        raise DatasetError(f"{dataset.path} has no depth. Record with `depth: true` in the rig, or leave out --depth.")
    fields = {"method": method, "size": size, "margin": margin, "source": dataset.robot, "targets": tuple(targets)}
    return EditSettings.parse(fields | {"cameras": seen, "depth": deep}, "The edit")
