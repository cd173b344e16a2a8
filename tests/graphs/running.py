"""A graph in processes of its own, and a node to watch it from."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress

from shadow_node.base import ShadowNode
from shadow_node.container import Container

SHADOW_RUN = (sys.executable, "-m", "shadow_bringup", "run")


class Running:
    def __init__(self, command, log):
        self.process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, start_new_session=True)
        self._log = log

    def output(self):
        self._log.seek(0)
        return self._log.read()

    def family(self):
        """The id and command line of each live process of this graph."""
        listing = subprocess.run(
            ["ps", "-ww", "-o", "pid=,stat=,args=", "-s", str(self.process.pid)], capture_output=True, text=True
        )
        rows = [line.split(None, 2) for line in listing.stdout.splitlines()]
        return {int(pid): command for pid, state, command in rows if not state.startswith("Z")}


@contextmanager
def running(*command):
    with tempfile.TemporaryFile("a+") as log:
        graph = Running(command, log)
        try:
            yield graph
        finally:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(graph.process.pid, signal.SIGINT)
                graph.process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(graph.process.pid, signal.SIGKILL)
            graph.process.wait()
            print(graph.output())


@contextmanager
def probe(namespace):
    with Container([], namespace) as container:
        yield container.add(ShadowNode, "probe")


def collect(node, kind, topic, profile):
    """A list that grows with each message."""
    heard = []
    node.create_subscription(kind, topic, heard.append, profile)
    return heard
