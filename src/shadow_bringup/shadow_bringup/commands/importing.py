from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shadow_bringup import bag_flags as flags


def import_file(
    path: Annotated[Path, Argument(help="A robomimic or MimicGen HDF5 file, or another project's checkpoint.")],
    out: Annotated[Path, Option(help="The dataset to make or add to, or the new checkpoint.")],
    robot: Annotated[str | None, Option(help="ARM+GRIPPER, or a robot YAML. By default the one in the file.")] = None,
    camera: Annotated[list[str] | None, Option(help="Once for each, a fixed one first. By default all.")] = None,
    filter_key: Annotated[str | None, Option(help="Only the demonstrations of this list under /mask.")] = None,
    extrinsics: Annotated[list[str] | None, Option(metavar="[CAMERA=]FILE", help="In place of the file's.")] = None,
    intrinsics: Annotated[list[str] | None, Option(metavar="[CAMERA=]FILE", help="In place of the file's.")] = None,
) -> None:
    """Read another project's demonstrations or checkpoint."""
    from shadow_core.progress import track
    from shadow_core.specs import RobotSpec
    from shadow_data.robomimic import ImportOptions, import_robomimic, is_hdf5
    from shadow_data.tables import counted

    if not is_hdf5(path):
        from shadow_policy.importing import import_checkpoint

        typer.echo(import_checkpoint(path, out))
        return
    spec = RobotSpec.named(robot) if robot else None
    options = ImportOptions(spec, camera or (), filter_key, **flags.read_calibrations(extrinsics, intrinsics))
    added = import_robomimic(path, out, options, lambda names: track(names, "Importing"))
    typer.echo(f"Added {counted(len(added), 'episode')} to {out}. Check with `shadow inspect {out} --sheet FILE.png`.")


def register(app: typer.Typer) -> None:
    app.command("import")(import_file)
