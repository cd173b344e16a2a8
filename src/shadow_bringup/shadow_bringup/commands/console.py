from typing import Annotated

import typer


def console(
    namespace: Annotated[str, typer.Option(help="The graph's namespace")] = "",
    network: Annotated[str | None, typer.Option(help="`lan` for a graph that runs with network:=lan")] = None,
) -> None:
    """Start, stop and judge demonstrations and trials, beside a running graph."""
    import os

    from shadow_bringup.arguments import parse_namespace
    from shadow_node import dds

    os.environ.update(dds.environment(network))
    from shadow_operator.screen import run_console

    run_console(parse_namespace(namespace))


def register(app: typer.Typer) -> None:
    app.command()(console)
