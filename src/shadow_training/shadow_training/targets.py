"""What a policy is trained for: the target robots, and the edit that they imply."""

from collections.abc import Sequence
from pathlib import Path

from shadow_core.config import read_yaml
from shadow_core.edit_settings import EditSettings, PlacedRobot
from shadow_core.errors import ConfigError, unknown
from shadow_core.placement import parse_placement, source_from_base
from shadow_core.rig import Rig
from shadow_core.specs import RobotSpec
from shadow_data.dataset import Dataset, DatasetError


def open_dataset(path: Path) -> Dataset:
    dataset = Dataset(path)
    if not dataset.episodes:
        raise DatasetError(f"{path} has no episode to train on. Convert some bags, or undo `shadow exclude`.")
    return dataset


def place_targets(dataset: Dataset, targets: Sequence[str], placements: Sequence[str] = ()) -> list[PlacedRobot]:
    """A rig stands where its calibration says. The other targets take `placements` in order, or the source's place."""
    is_rig = [
        Path(t).suffix in (".yaml", ".yml") and Path(t).is_file() and "cameras" in read_yaml(Path(t)) for t in targets
    ]
    if placements and len(placements) != is_rig.count(False):
        raise ConfigError(
            f"There are {len(placements)} placements for {is_rig.count(False)} robots. Give one --placement for each"
            " --target that is not a rig, or none."
        )
    planned, placed = map(parse_placement, placements), []
    for target, rig_file in zip(targets, is_rig, strict=True):
        if rig_file:
            rig, scene = Rig.load(target), dataset.camera_names[0]
            if scene not in rig.cameras:
                raise ConfigError(
                    f"{target} needs the dataset's scene camera '{scene}', but has {', '.join(rig.cameras)}."
                )
            seen_by_source = dataset.episodes[-1].cameras[scene].extrinsics
            pose = source_from_base(dataset.robot, seen_by_source, rig.robot, rig.extrinsics(scene))
            placed.append(PlacedRobot(robot=rig.robot, source_from_base=pose))
        else:
            robot = PlacedRobot(robot=RobotSpec.named(target))
            placed.append(robot.replace(source_from_base=next(planned)) if placements else robot)
    return placed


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
