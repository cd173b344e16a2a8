"""A graph as a launch description. It needs ROS's `launch`."""

import re
from difflib import get_close_matches
from functools import partial
from typing import Any

from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription

from shadow_bringup.arguments import GRAPHS, Graph
from shadow_bringup.supervisor import GRACE_SECONDS, exit_cause
from shadow_core.errors import ShadowError


def describe(name: str) -> LaunchDescription:
    graph = GRAPHS[name]
    declarations = [
        DeclareLaunchArgument(argument, default_value=default, description=description)
        for argument, (default, description) in graph.arguments.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=_processes, args=[graph])])


def _processes(context: LaunchContext, graph: Graph) -> list[ExecuteProcess]:
    from shadow_bringup.graphs import plan

    given = context.launch_configurations
    # Other names may belong to a launch file that includes this one. But whoever asks for a rehearsal, in whatever
    # spelling, must not get a moving arm.
    for name in given.keys() - graph.arguments.keys():
        if re.search("dry|mock|fake", name, re.I) or get_close_matches(name.lower(), graph.arguments, cutoff=0.8):
            graph.parse({name: given[name]})
    planned = plan(graph.name, {name: given[name] for name in graph.arguments})
    return [
        ExecuteProcess(
            cmd=command,
            name=name,
            additional_env=planned.environment,
            output="screen",
            sigterm_timeout=str(GRACE_SECONDS),
            on_exit=None if name == "rviz" else partial(_on_exit, name),
        )
        for name, command in planned.commands.items()
    ]


def _on_exit(name: str, event: Any, context: LaunchContext) -> list[Any]:
    """Any process's end is the graph's. launch's exit status shows a failure only if an action raises."""
    if context.is_shutdown:
        return []
    if event.returncode:
        raise ShadowError(exit_cause(name, event.returncode))
    return [Shutdown(reason=f"{name} has finished")]
