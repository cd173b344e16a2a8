"""A node as data, so that a graph can be described without importing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

PARENT = "SHADOW_GRAPH_PID"  # in the environment of a graph's processes: the one that started them


@dataclass(frozen=True)
class NodeSpec:
    name: str
    plugin: str  # module:Class
    parameters: Mapping[str, str | int | float | bool] = field(default_factory=dict)
