"""A node's parameters, declared from one model so that each has a type, a description and a check."""

from typing import TypeVar

from pydantic import Field
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from shadow_core.config import Config


class RigParameters(Config):
    """What most nodes start from."""

    rig: str = Field(description="Path of the rig file")


P = TypeVar("P", bound=Config)


def declare(node: Node, model: type[P]) -> P:
    """Parameters are read once, at start."""
    values = {}
    for name, field in model.model_fields.items():
        # Dynamic typing leaves the check to the model, which takes `rate:=10` for 10.0.
        descriptor = ParameterDescriptor(description=field.description or "", read_only=True, dynamic_typing=True)
        value = node.declare_parameter(name, None if field.is_required() else field.default, descriptor).value
        if value is not None:
            values[name] = value
    return model.parse(values, f"Parameters of {node.get_name()}")
