"""The `shadow` command, and the one message that it ends with when something goes wrong."""

import atexit
import gc
import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Sequence
from typing import Any

import typer

from shadow_bringup import commands
from shadow_core.errors import ShadowError

HELP = ["--help", "-h"]
# As `shadow --help` lists them: from cables to a trial, then the rest.
ORDER = "demo doctor calibrate run console convert inspect exclude check train replay report aim"
INTERRUPTED = 130


def build() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help="Record demonstrations on one robot arm, and run the learned policy on another.")(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Always ends in SystemExit, whose code is a status or the message."""
    atexit.register(gc.freeze)  # or Python spends 0.2 s collecting the libraries' objects as it ends
    try:
        _run([_with_home(word) for word in (sys.argv[1:] if arguments is None else arguments)])
    except BaseException as error:
        if _interrupted(error):
            typer.echo("Interrupted.", err=True)
            sys.exit(INTERRUPTED)
        if message := _explain(error):
            sys.exit(f"Error: {message}")
        raise


def _run(words: list[str]) -> None:
    command: Any = typer.main.get_command(build())
    command.commands = dict.fromkeys(ORDER.split()) | command.commands
    for each in command.commands.values():
        each.short_help = each.help.partition("\n\n")[0]  # wrapped, where the default would cut it off
    name = "shadow"
    if not words or set(words) & set(HELP):
        # Straight to that command: Typer loads pydantic to parse the groups above it, which doubles the time.
        while words and words[0] in getattr(command, "commands", ()):
            command, name, words = command.commands[words[0]], f"{name} {words[0]}", words[1:]
    else:
        from shadow_core.files import cache_dir

        cache_dir()  # before any work; and numba, whose cache lies beside ours, would fail with a traceback
    command.main(words, name, help_option_names=HELP, max_content_width=120)


def _with_home(word: str) -> str:
    """A shell leaves `~` as it is within quotes, and in `--out=~/x`."""
    return re.sub(r"(?:^|(?<==))~(?=/|$)", lambda _: os.path.expanduser("~"), word)  # noqa: PTH111  Path's may raise


def _interrupted(error: BaseException | None) -> bool:
    """A compiled module that Ctrl-C meets as it loads raises an error of its own."""
    if isinstance(error, SystemExit):
        return error.code == INTERRUPTED
    if error is None or isinstance(error, ShadowError):
        return False
    return isinstance(error, KeyboardInterrupt) or _interrupted(error.__cause__ or error.__context__)


def _explain(error: BaseException) -> str:
    """Nothing for a fault of Shadow's own, whose traceback is wanted."""
    from concurrent.futures import BrokenExecutor

    from shadow_core.files import DISK_FULL

    match error:
        case ShadowError():
            return str(error)
        case OSError() if error.errno in DISK_FULL:
            return f"The disk is full{f' at {error.filename}' if error.filename else ''}. Make room, and try again."
        case OSError():
            return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
        case ModuleNotFoundError():
            return f"{error}. Run `make setup` in Shadow's folder; on a ROS install, source install/setup.bash too."
        case MemoryError():
            return "Out of memory."
        case BrokenExecutor():
            return "A worker process was killed, most likely for want of memory."
    return ""
