from typing import Annotated

import typer

from shadow_core.errors import ConfigError


def run(
    graph: Annotated[
        str, typer.Argument(help="sim_record, sim_eval, panda_record, panda_eval, ur5e_record, ur5e_eval or monitor")
    ],
    arguments: Annotated[list[str] | None, typer.Argument(help="name:=value, as for `ros2 launch`")] = None,
    show_args: Annotated[bool, typer.Option("--show-args", "-s", help="List the graph's arguments")] = False,
) -> None:
    """Run a graph of nodes, with no ROS install."""
    from shadow_bringup.arguments import find_graph

    if show_args:
        for name, (default, description) in find_graph(graph).arguments.items():
            typer.echo(f"{f'{name}:={default}':28} {description}")
        return
    for argument in arguments or ():
        if ":=" not in argument:
            raise ConfigError(f"An argument is written name:=value, not '{argument}'.")

    from shadow_bringup import graphs, supervisor

    if supervisor.run(graphs.plan(graph, dict(argument.split(":=", 1) for argument in arguments or ()))):
        raise typer.Exit(130)


def env(network: Annotated[str, typer.Argument(help="loopback or lan")] = "loopback") -> None:
    """Print the settings that let another terminal see a graph: eval "$(shadow env)"."""
    import shlex

    from shadow_node import dds

    for name, value in dds.environment(network).items():
        typer.echo(f"export {name}={shlex.quote(value)}")


def register(app: typer.Typer) -> None:
    app.command()(run)
    app.command()(env)
