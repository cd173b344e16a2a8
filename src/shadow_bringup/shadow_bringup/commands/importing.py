from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shadow_bringup import bag_flags as flags
from shadow_core.errors import ConfigError


def import_file(
    path: Annotated[Path, Argument(help="A robomimic or MimicGen HDF5 file, or another project's checkpoint.")],
    out: Annotated[Path, Option(help="The dataset to make or add to, or the new checkpoint.")],
    robot: Annotated[str | None, Option(help="ARM+GRIPPER, or a robot YAML. By default the one in the file.")] = None,
    camera: Annotated[list[str] | None, Option(help="Once for each, a fixed one first. By default all.")] = None,
    filter_key: Annotated[str | None, Option(help="Only the demonstrations of this list under /mask.")] = None,
    extrinsics: Annotated[list[str] | None, Option(metavar="[CAMERA=]FILE", help="In place of the file's.")] = None,
    intrinsics: Annotated[list[str] | None, Option(metavar="[CAMERA=]FILE", help="In place of the file's.")] = None,
    replay_on: Annotated[
        str | None, Option(metavar="ARM+GRIPPER", help="Roll them out on this robot in robosuite; keep the successes.")
    ] = None,
    size: Annotated[
        int | None, Option(min=16, max=2048, help="The side of the pictures that a replay renders. By default 84.")
    ] = None,
) -> None:
    """Read another project's demonstrations or checkpoint."""
    from shadow_bringup.tables import counted
    from shadow_core.progress import track
    from shadow_core.specs import RobotSpec
    from shadow_data.robomimic import ImportOptions, import_robomimic, is_hdf5

    if not path.exists():
        raise ConfigError(f"{path} does not exist.")
    if size and not replay_on:
        raise ConfigError("--size needs --replay-on. A file's own pictures are imported as they are.")
    calibrates = robot or camera or extrinsics or intrinsics
    if replay_on:
        if calibrates:
            raise ConfigError("A replay renders robosuite's agentview. Leave out --robot and the camera's options.")
        typer.echo(_replay(path, out, replay_on, size or 84, filter_key))
        return
    if not is_hdf5(path):
        typer.echo(_checkpoint(path, out, has_flags=bool(calibrates or filter_key)))
        return
    spec = RobotSpec.named(robot) if robot else None
    options = ImportOptions(spec, camera or (), filter_key, **flags.read_calibrations(extrinsics, intrinsics))
    added = import_robomimic(path, out, options, lambda names: track(names, "Importing"))
    typer.echo(f"Added {counted(len(added), 'episode')} to {out}. Check with `shadow inspect {out} --sheet FILE.png`.")


def _checkpoint(path: Path, out: Path, *, has_flags: bool) -> Path:
    from shadow_policy.checkpoint import checkpoints, lerobot_folder
    from shadow_policy.importing import import_checkpoint

    if path.is_dir() and not (lerobot_folder(path) or checkpoints(path)):
        raise ConfigError(f"{path} is not an HDF5 file or a checkpoint. Bags go through `shadow convert`.")
    if has_flags:
        raise ConfigError(f"{path} is not an HDF5 file. A checkpoint takes its robot and cameras from its description.")
    return import_checkpoint(path, out)


def _replay(path: Path, out: Path, robot: str, size: int, filter_key: str | None) -> str:
    from shadow_core.poses import Pose
    from shadow_core.progress import progress_bars
    from shadow_sim.rigs import sim_intrinsics
    from shadow_sim.robosuite.simulator import Robosuite
    from shadow_training.replay import replay, task_in

    spec, task = Robosuite().robot(robot), task_in(path)
    rig = Robosuite().rig(spec, task, Pose(), sim_intrinsics(size, size))
    with progress_bars() as bars:
        bar = bars.add_task("Replaying")
        done = replay(path, out, rig, task, None, filter_key, lambda n, of: bars.update(bar, completed=n, total=of))
    return f"{done} They are in {out}."


def register(app: typer.Typer) -> None:
    app.command("import")(import_file)
