"""Reads single values from a pickled Hydra configuration, whose interpolations were saved unresolved."""

import ast
import operator
import re
from pathlib import Path
from typing import Any

from shadow_policy.checkpoint import CheckpointError
from shadow_policy.foreign.archive import StandIn

MAX_LOOKUPS = 100_000  # references can form loops, or multiply
_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_EVAL = re.compile(r"\$\{eval:\s*'?([^']*)'?\}")
_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv}


class Settings:
    def __init__(self, root: Any, origin: Path) -> None:
        self._root, self._origin, self._lookups = root, origin, 0

    def get(self, key: str, default: Any = None) -> Any:
        """The plain value at a dotted key. Of `${eval:...}` only whole-number arithmetic is followed."""
        node = self._root
        for part in key.split("."):
            node = self._follow(node)
            if not isinstance(node, dict) or part not in node:
                return default
            node = node[part]
        return self._resolve(node)

    def _follow(self, node: Any) -> Any:
        self._lookups += 1
        if self._lookups > MAX_LOOKUPS:
            raise ValueError("its settings refer to each other without end")
        if isinstance(node, StandIn):
            node = node.state["_content"] if "_content" in node.state else node.state["_val"]
        if not isinstance(node, str) or "${" not in node:
            return node
        if whole := _REFERENCE.fullmatch(node):
            return self.get(whole[1])
        if (formula := _EVAL.fullmatch(node)) and len(node) < 200:
            numbers = _REFERENCE.sub(lambda match: f"{self.get(match[1]):d}", formula[1])
            if re.fullmatch(r"[\d\s+*/()-]+", numbers) and "**" not in numbers:
                return _calculate(ast.parse(numbers.strip(), mode="eval").body)
        raise CheckpointError(
            f"{self._origin} asks to run {node!r:.100} for a setting. It was refused, and nothing ran."
        )

    def _resolve(self, node: Any) -> Any:
        node = self._follow(node)
        if isinstance(node, dict):
            return {key: self._resolve(value) for key, value in node.items()}
        return [self._resolve(value) for value in node] if isinstance(node, list) else node


def _calculate(node: Any) -> int:
    if isinstance(node, ast.Constant):
        return int(str(node.value))
    return _ARITHMETIC[type(node.op)](_calculate(node.left), _calculate(node.right))
