"""A dataset, and the robots that a command's --target and --placement put beside its own."""

from collections.abc import Sequence
from pathlib import Path

from shadow_core.config import read_yaml
from shadow_core.edit_settings import PlacedRobot
from shadow_core.errors import ConfigError
from shadow_core.placement import parse_placement, source_from_base
from shadow_core.rig import Rig
from shadow_core.specs import RobotSpec
from shadow_data.dataset import Dataset, DatasetError


def open_dataset(path: Path) -> Dataset:
    dataset = Dataset(path)
    if not dataset.episodes:
        raise DatasetError(f"{path} has no episode in use. Convert some bags, or undo `shadow exclude`.")
    return dataset


def is_rig(target: str) -> bool:
    path = Path(target)
    return path.suffix in (".yaml", ".yml") and path.is_file() and "cameras" in read_yaml(path)


def place_targets(dataset: Dataset, targets: Sequence[str], placements: Sequence[str] = ()) -> list[PlacedRobot]:
    """A rig stands where its calibration says. The other targets take `placements` in order, or the source's place."""
    rigs = list(map(is_rig, targets))
    if placements and len(placements) != rigs.count(False):
        raise ConfigError(
            f"There are {len(placements)} placements for {rigs.count(False)} robots. Give one --placement for each"
            " --target that is not a rig, or none."
        )
    planned, placed = map(parse_placement, placements), []
    for target, rig_file in zip(targets, rigs, strict=True):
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
