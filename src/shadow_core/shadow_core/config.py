"""Validated, frozen settings, and the one reader of the YAML and JSON files that hold them."""

import hashlib
import io
import os
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from shadow_core.errors import ConfigError, unknown
from shadow_core.files import write_text

MAX_CONFIG_BYTES = 256 * 1024
_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


def beside_config(path: str | Path) -> Path:
    """A path as its author meant it: relative to the file being read, else to the working directory."""
    return ((_folder.get() or Path.cwd()) / os.path.expanduser(path)).resolve()  # noqa: PTH111  Path's may raise


FilePath = Annotated[Path, AfterValidator(beside_config)]


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML or JSON file. A key given twice is refused."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > MAX_CONFIG_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_CONFIG_BYTES // 1024} KiB, the limit for a settings file.")
    try:
        content = YAML(typ="safe", pure=True).load(raw)
    except (YAMLError, RecursionError, ValueError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        raise ConfigError(f"{path} is not valid YAML{f', line {mark.line + 1}' if mark else ''}: {problem}") from None
    if not isinstance(content, dict):
        raise ConfigError(f"{path} should hold `key: value` lines, but holds {'text' if content else 'nothing'}.")
    _split_semicolons(content)
    return content


def _split_semicolons(content: Any) -> None:
    """`[1; 2; 3]` is one string to YAML, and three numbers to its author."""
    waiting, seen = [content], set()
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict | list) and id(node) not in seen:  # an alias is visited once
            seen.add(id(node))
            if isinstance(node, list) and len(node) == 1 and isinstance(node[0], str) and ";" in node[0]:
                with suppress(ValueError):
                    node[:] = [float(number) for number in node[0].split(";")]
            waiting += node.values() if isinstance(node, dict) else node


class Config(BaseModel):
    """Settings that are checked once and never change. Unknown keys and non-finite numbers are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", str(key), cls.model_fields))
        return data

    @classmethod
    def parse(cls, data: Any, origin: object) -> Self:
        """Validates `data`; `origin` names it in the message."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise ConfigError(f"{origin}: " + " ".join(_describe(fault) for fault in error.errors()[:3])) from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        path = beside_config(path)
        token = _folder.set(path.parent)
        try:
            return cls.parse(read_yaml(path), path)
        finally:
            _folder.reset(token)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return self.parse({**dict(self), **changes}, type(self).__name__)

    def to_yaml(self) -> str:
        yaml, text = YAML(typ="safe", pure=True), io.StringIO()
        yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
        yaml.dump(self.model_dump(mode="json", exclude_none=True), text)
        return text.getvalue()

    def save(self, path: Path) -> None:
        write_text(path, self.to_yaml())

    def digest(self, *, defaults: bool = True) -> str:
        """A short key that changes with any setting."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=not defaults).encode()).hexdigest()[:16]


def _describe(fault: Any) -> str:
    where = ".".join(str(part) for part in fault["loc"])
    if fault["type"] == "missing":
        return f"{where} is missing."
    message = fault["msg"].removeprefix("Value error, ").rstrip(".")
    if fault["type"] != "value_error" and isinstance(fault["input"], str | int | float):
        message += f", not {fault['input']!r:.60}"
    return f"{where}: {message}." if where else f"{message}."
