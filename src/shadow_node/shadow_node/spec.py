"""A node as data, so that a graph can be described without importing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class NodeSpec:
    name: str
    plugin: str  # module:Class
    parameters: Mapping[str, str | int | float | bool] = field(default_factory=dict)
