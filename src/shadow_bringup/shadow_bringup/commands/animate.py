from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def animate(
    checkpoint: Annotated[Path, Argument(help="One that was trained in the built-in simulator, as the demo's is.")],
    out: Annotated[Path, Option(help="A new .webp.")],
    task: Annotated[str, Option(help="The one that it was trained on.")] = "stack",
    episodes: Annotated[int, Option(min=1, max=10, help="The first scenes of `shadow eval`.")] = 3,
) -> None:
    """Film a demonstration beside a simulated rollout on the first target, with both edits."""
    from shadow_core.files import require_new
    from shadow_training.evaluation import Evaluation

    require_new(out, ".webp")
    (evaluation := Evaluation(checkpoint, task=task, episodes=episodes)).prepare()  # before torch loads

    from shadow_training import animation

    typer.echo(f"Wrote {out}. The policy succeeded in {animation.animate(evaluation, out)} of {episodes} scenes.")


def register(app: typer.Typer) -> None:
    app.command()(animate)
