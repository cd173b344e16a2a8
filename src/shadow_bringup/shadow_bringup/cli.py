"""The `shadow` command."""

import importlib
import pkgutil
import sys

import typer

from shadow_bringup import commands
from shadow_core.errors import ShadowError


def build() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback(help="Record demonstrations on one robot arm, and run the learned policy on another.")(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    try:
        build()(prog_name="shadow")
    except ShadowError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
