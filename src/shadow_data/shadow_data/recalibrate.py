"""Corrects a dataset's calibration. Its frames are unedited, so nothing else changes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from shadow_core.cameras import Camera, Extrinsics, Intrinsics
from shadow_core.errors import ConfigError, unknown
from shadow_core.placement import base_from_fixed_camera
from shadow_core.robot import load_robot
from shadow_data.dataset import Dataset
from shadow_data.dataset_writer import DatasetWriter
from shadow_data.targets import open_dataset


def recalibrate(
    path: Path, extrinsics: Mapping[str, Extrinsics], intrinsics: Mapping[str, Intrinsics], episodes: Sequence[str] = ()
) -> list[str]:
    """The mappings are by camera, where "" is the first. Returns the names of the episodes that changed."""
    dataset = open_dataset(path)
    chosen = dataset.named(episodes) or dataset.all_episodes
    if not (extrinsics or intrinsics):
        raise ConfigError("Give the new calibration with --extrinsics or --intrinsics.")
    if not episodes and len({id(episode.cameras) for episode in chosen}) > 1:
        raise ConfigError(
            f"The episodes of {path} have different calibrations, so a camera may have moved between them. Name those"
            " to change; `shadow inspect` lists them."
        )
    scene = dataset.camera_names[0]
    poses, lenses = ({name or scene: value for name, value in given.items()} for given in (extrinsics, intrinsics))
    for name in {*poses, *lenses} - set(dataset.camera_names):
        raise ConfigError(unknown("camera", name, dataset.camera_names))

    def corrected(name: str, old: Camera) -> Camera:
        new = old.replace(extrinsics=poses.get(name, old.extrinsics), intrinsics=lenses.get(name, old.intrinsics))
        if new.intrinsics.size != old.intrinsics.size:
            sizes = (f"{lens.width}x{lens.height}" for lens in (old.intrinsics, new.intrinsics))
            raise ConfigError(f"The frames of {name} are {', but the new intrinsics are for '.join(sizes)}.")
        load_robot(dataset.robot).link_index(new.extrinsics.parent_frame)
        if name == scene:
            base_from_fixed_camera(dataset.robot, new.extrinsics)
        return new

    cameras = {e.name: {name: corrected(name, old) for name, old in e.cameras.items()} for e in chosen}
    with DatasetWriter(path) as writer:
        return writer.set_cameras(cameras)


def restore(path: Path, episodes: Sequence[str] = ()) -> list[str]:
    """Takes back the last correction, or else each named episode's last. Returns the names of those restored."""
    names = [episode.name for episode in Dataset(path).named(episodes)]
    with DatasetWriter(path) as writer:
        restored = writer.restore_cameras(names)
    if not restored:
        raise ConfigError(f"{'Those episodes have' if names else f'{path} has'} no correction to undo.")
    return restored
