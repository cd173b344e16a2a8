"""Runs a plan without ROS's `launch`: its one process in this one, or several as children that end together."""

import os
import signal
import subprocess
from contextlib import suppress

from shadow_bringup.graphs import Plan
from shadow_core.errors import ShadowError
from shadow_node.spec import PARENT, NodeSpec

GRACE_SECONDS = 15.0  # for a process to stop its arm and close its bag


def run(plan: Plan) -> bool:
    """Until the graph ends. Returns whether a signal ended it."""
    os.environ.update(plan.environment)
    if len(plan.commands) > 1:
        return _run_children(plan.commands)
    del os.environ[PARENT]
    from shadow_node import container

    # Without their parameters, which come from the files in `ros_args` so that the user's own file can override them.
    return container.run([NodeSpec(node.name, node.plugin) for node in plan.processes[0]], ros_args=plan.ros_args)


def _run_children(commands: dict[str, list[str]]) -> bool:
    children: dict[str, subprocess.Popen[bytes]] = {}
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        children.update((name, subprocess.Popen(command)) for name, command in commands.items())
        while True:
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
            assert ended
            name = next(name for name, child in children.items() if child.pid == ended.si_pid)
            status = children.pop(name).wait()
            if name != "rviz":  # closing a window ends no trial
                break
    except KeyboardInterrupt:
        return True
    finally:
        _end(list(children.values()))
    if status:
        raise ShadowError(exit_cause(name, status))
    return False


def exit_cause(name: str, status: int) -> str:
    how = f"was killed by {signal.Signals(-status).name}" if status < 0 else "failed, for the reason above"
    return f"The graph has stopped, because its process '{name}' {how}."


def _end(children: list[subprocess.Popen[bytes]]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # a second Ctrl-C must not leave a child behind
    for child in children:
        child.terminate()
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_SECONDS)
        child.kill()
        child.wait()
