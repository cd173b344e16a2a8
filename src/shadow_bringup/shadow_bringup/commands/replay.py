from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def replay(
    demonstration: Annotated[Path, Argument(help="A dataset, or one bag of Shadow's recorder.")],
    rig: Annotated[Path, Option(help="The rig to run it on: the source's, a target's, or a simulated one.")],
    episode: Annotated[str, Option(help="Its name, or its number from 0.")] = "0",
    robot_ip: Annotated[str, Option(help="The arm's address, in place of the rig's.")] = "",
    video: Annotated[Path | None, Option(help="An .mp4 of the demonstration beside the replay.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check each step with the guard; connect to nothing.")] = False,
) -> None:
    """Run a recorded demonstration on an arm, through the guard. Any key stops a real arm."""
    import math
    from contextlib import ExitStack

    from shadow_bridge.supervisor import Measured, Stopped, Supervisor
    from shadow_bringup.graph_rig import complete_rig
    from shadow_bringup.replay import Replay, find_episode, open_as_dataset
    from shadow_core.files import require_new
    from shadow_core.poses import Pose
    from shadow_core.rig import Rig
    from shadow_operator.terminal import keyboard, read_keys

    class AnyKeyStops(Supervisor):
        def check(self, state: Measured) -> None:
            if read_keys(0):
                raise Stopped("Stopped by a key.")

    if video:
        require_new(video, ".mp4", "--video")
    loaded = complete_rig(Rig.load(rig), robot_ip)
    with ExitStack() as stack:
        dataset = stack.enter_context(open_as_dataset(demonstration))
        plan = Replay.plan(loaded, dataset, find_episode(dataset, episode))
        metres, radians = plan.source_from_base.distance_to(Pose())
        typer.echo(
            f"{plan.episode.name}: the guard passes all {len(plan.episode)} steps. {loaded.robot.name} stands"
            f" {metres * 100:.1f} cm and {math.degrees(radians):.1f} degrees from where {dataset.robot.name} stood."
        )
        if dry_run:
            return
        if not loaded.simulated:
            stack.enter_context(keyboard("replay"))
            typer.echo(f"Press g to home to {plan.targets[0].base_from_tool} and replay. After that, any key stops.")
            if read_keys(None) != "g":
                raise Stopped("Nothing has moved.")
        missed = plan.run(Supervisor() if loaded.simulated else AnyKeyStops(), video)
    typer.echo(f"Replayed. The arm ended each step within {missed * 1000:.1f} mm of the demonstrated goal.")


def register(app: typer.Typer) -> None:
    app.command()(replay)
