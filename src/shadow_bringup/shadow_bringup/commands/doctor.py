from pathlib import Path
from typing import Annotated

import typer
from typer import Option


def doctor(
    rig: Annotated[Path, Option(help="The rig file.")],
    checkpoint: Annotated[Path | None, Option(help="Also check that this checkpoint fits the rig.")] = None,
    robot_ip: Annotated[str, Option(help="The arm's address, in place of the rig's.")] = "",
    out: Annotated[Path | None, Option(help="A new folder for the pictures. [default: doctor/DATE_TIME]")] = None,
    device: Annotated[str, Option(help="Where the policy would run: cpu, cuda or auto.")] = "auto",
) -> None:
    """Check a rig without moving it, and draw the robot's outline on each camera's picture.

    End any graph first, since a device takes one client. The exit status is 1 if a check fails.
    """
    from datetime import datetime

    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from shadow_bringup.doctor import Doctor
    from shadow_bringup.graph_rig import complete_rig
    from shadow_core.errors import ShadowError
    from shadow_core.files import require_empty
    from shadow_core.rig import Rig

    require_empty(out := out or Path("doctor", f"{datetime.now():%Y%m%d_%H%M%S}"))
    console, failed = Console(markup=False, highlight=False), []
    for finding in Doctor(complete_rig(Rig.load(rig), robot_ip), out, checkpoint, device).findings():
        line = Table.grid(padding=(0, 1))
        for width in (4, 18, None):
            line.add_column(width=width, overflow="fold")
        line.add_row(Text("ok", "green") if finding.ok else Text("FAIL", "bold red"), finding.name, finding.message)
        console.print(line)
        failed += [] if finding.ok else [finding.name]
    if failed:
        raise ShadowError(f"Mend what failed, and run this again: {', '.join(failed)}.")


def register(app: typer.Typer) -> None:
    app.command()(doctor)
