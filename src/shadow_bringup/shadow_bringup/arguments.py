"""The graphs and their arguments. `shadow run` and the launch files both read them from here."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from shadow_core.config import Config
from shadow_core.errors import ConfigError, unknown


class Arguments(Config):
    """An empty text leaves the choice to the rig, the checkpoint or the graph."""

    checkpoint: str = Field("", description="A checkpoint, or a training folder for its latest")
    rig: str = Field("", description="The rig file; a real robot needs one")
    robot_ip: str = Field("", description="The arm's address, in place of the rig's; there is no default")
    use_mock_hardware: bool = Field(False, description="Swap the arm, the gripper and the cameras for the simulator")
    out: str = Field("", description="Folder for bags and results: `demos` when recording, else `trials`")
    renderer: Literal["numba", "pybullet"] = Field("numba", description="`numba`, or the slower reference `pybullet`")
    virtual: str = Field("", description="With no checkpoint: a robot to draw beside the real one, as ARM+GRIPPER")
    joy: str = Field("gamepad", description="Layout of the `joy` topic: gamepad, spacemouse, tracked, or a YAML file")
    heading: float = Field(0.0, description="Degrees from the base's x to the teleoperator's forward; 180 facing it")
    guide: bool = Field(False, description="Demonstrate by moving the arm by hand")
    device: str = Field("auto", description="Where the policy runs: `cpu`, `cuda` or `auto`")
    motion: Literal["blocking", "streaming"] = Field("blocking", description="Whether the arm stops at each step")
    dry_run: bool = Field(False, description="Predict, but send the arm no goal")
    watch: Literal["block", "warn", "off"] = Field(
        "block", description="Whether a bumped camera stops the next trial; a demonstration is only warned of it"
    )
    max_steps: int = Field(0, ge=0, description="A trial's step limit; 0 takes the checkpoint's")
    record_trials: int = Field(-1, ge=-1, description="How many trials get a bag and a video; -1 for all")
    policy: Literal["here", "remote", "only"] = Field(
        "here", description="`remote` leaves the policy node to another machine, which says `only`"
    )
    task: str = Field("", description="The task's name in results; in simulation `stack` or `stack_turned`")
    robot: str = Field("", description="Simulation: the robot, as ARM+GRIPPER")
    placement: str = Field("", description="Simulation: the base's X,Y,Z,YAW from the source's, in metres and degrees")
    episodes: int = Field(10, ge=1, description="Simulation: how many episodes autostart runs before the graph ends")
    seed: int = Field(-1, ge=-1, description="The first episode's seed; -1 picks one that no stored episode had")
    autostart: Literal["auto", "true", "false"] = Field(
        "auto", description="Run episodes unasked; works only in simulation, where `auto` means true"
    )
    launch_rviz: bool = Field(False, description="Open RViz with the shipped configuration")
    use_composition: bool = Field(True, description="Nodes share processes; a real arm's bridge always has its own")
    use_sim_time: bool = Field(False, description="Follow /clock, as for `ros2 bag play --clock`")
    namespace: str = Field("", description="Namespace of every node")
    params_file: str = Field("", description="A ROS parameter file, which overrides what the graph sets")
    network: Literal["loopback", "lan"] = Field(
        "loopback", description="`lan` opens ROS traffic, and with it the arm's commands, to the lab's network"
    )
    log_level: Literal["debug", "info", "warn", "error"] = Field("info", description="Of every node")


_EVERYWHERE = (
    "rig",
    "launch_rviz",
    "use_composition",
    "use_sim_time",
    "namespace",
    "params_file",
    "network",
    "log_level",
    "watch",
)
_SIMULATION = ("task", "robot", "placement", "episodes", "seed", "autostart")
_HARDWARE = ("robot_ip", "use_mock_hardware")
_BY_MODE = {
    "record": ("out", "renderer", "virtual", "joy", "heading", "guide", *_SIMULATION),
    "eval": (
        "checkpoint",
        "out",
        "renderer",
        "device",
        "motion",
        "dry_run",
        "max_steps",
        "record_trials",
        "policy",
        *_SIMULATION,
    ),
    "monitor": ("checkpoint", "renderer", "virtual"),
}


@dataclass(frozen=True)
class Graph:
    name: str
    mode: Literal["record", "eval", "monitor"]
    arms: tuple[str, ...] = ()  # those that its rig may have; none for any

    @property
    def simulated(self) -> bool:
        return self.name.startswith("sim_")

    @property
    def arguments(self) -> dict[str, tuple[str, str]]:
        """Each argument's default, as it is typed, and its description."""
        names = {*_EVERYWHERE, *_BY_MODE[self.mode], *(_HARDWARE if self.arms else ())}
        fields = {name: field for name, field in Arguments.model_fields.items() if name in names}
        return {name: (str(field.default).lower(), field.description or "") for name, field in fields.items()}

    def parse(self, given: Mapping[str, str]) -> Arguments:
        for name in given.keys() - self.arguments.keys():
            raise ConfigError(f"{self.name}: " + unknown("argument", name, self.arguments))
        values = {name: value.lower() if name == "autostart" else value for name, value in given.items()}
        return Arguments.parse(values, self.name)


GRAPHS = {
    graph.name: graph
    for graph in (
        Graph("sim_record", "record"),
        Graph("sim_eval", "eval"),
        Graph("panda_record", "record", ("panda", "fr3")),
        Graph("panda_eval", "eval", ("panda", "fr3")),
        Graph("ur5e_record", "record", ("ur5e",)),
        Graph("ur5e_eval", "eval", ("ur5e",)),
        Graph("monitor", "monitor"),
    )
}


def find_graph(name: str) -> Graph:
    name = name.removesuffix(".launch.py")
    if name not in GRAPHS:
        raise ConfigError(unknown("graph", name, GRAPHS))
    return GRAPHS[name]


def parse_namespace(text: str) -> str:
    namespace = "/" + text.strip("/")
    if not re.fullmatch(r"/|(/[A-Za-z_]\w*)+", namespace, re.ASCII):
        raise ConfigError(f"The namespace '{text}' must be letters, digits and _, with / between its parts.")
    return namespace
