from pathlib import Path
from typing import Annotated

import typer
from typer import Option


def aim(
    rig: Annotated[Path, Option(help="The rig file. It need not be calibrated.")],
    checkpoint: Annotated[Path, Option(help="Its reference picture is the view to come back to.")],
    camera: Annotated[str, Option(help="By default the scene camera.")] = "",
    graph: Annotated[bool, Option("--graph", help="Take the frames from a graph that is running.")] = False,
    namespace: Annotated[str, Option(help="That graph's.")] = "",
    out: Annotated[Path | None, Option(help="A new .png for the live overlay. [default: aim_DATE_TIME.png]")] = None,
    once: Annotated[
        bool, Option("--once", help="Judge one frame. The exit status is 1 unless it is in place.")
    ] = False,
) -> None:
    """Say which way to turn a camera, until it has the view that a checkpoint was trained on. Ctrl-C ends it."""
    from contextlib import closing, suppress
    from datetime import datetime

    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from shadow_bringup import aim as aiming
    from shadow_bringup.arguments import parse_namespace
    from shadow_core.drift.verdicts import way_back
    from shadow_core.errors import ShadowError
    from shadow_core.files import require_new
    from shadow_core.rig import Rig
    from shadow_policy.checkpoint import read_info

    require_new(out := out or Path(f"aim_{datetime.now():%Y%m%d_%H%M%S}.png"), ".png")
    cameras, console = Rig.load(rig), Console(markup=False, highlight=False)
    cameras = aiming.listening(cameras, parse_namespace(namespace)) if graph or namespace else cameras
    styles, said = {"good": "bold green", "off": "bold red", "unsure": "yellow"}, ""
    verdicts = aiming.aim(cameras, read_info(checkpoint), camera, out)
    with suppress(KeyboardInterrupt), closing(verdicts), Live(console=console, transient=True) as live:
        for verdict in verdicts:
            if not said:
                console.print(f"{out} shows the reference's edges on the live picture.")
            rest = way_back(verdict.motion) if verdict.state == "good" and verdict.motion is not None else ""
            before, said = said, verdict.message + (rest and f" To be exact, {rest}.")
            if console.is_terminal and not once:
                live.update(Text(said, styles[verdict.state]))
            elif said != before:
                console.print(said)
            if once and verdict.state != "good":
                raise ShadowError("The camera is not known to have the trained view.")
            if once:
                return
    console.print("Once it is tight, `shadow doctor` says whether its calibration still fits.")


def register(app: typer.Typer) -> None:
    app.command()(aim)
