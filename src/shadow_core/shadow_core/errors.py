"""Errors that a user can mend. The command line and the nodes show them as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class ShadowError(Exception):
    """Something is wrong with the user's input, files or devices. The message gives the value and the remedy."""


class ConfigError(ShadowError):
    """A file or an argument is missing or invalid."""


class MismatchError(ShadowError):
    """A checkpoint does not fit the rig that it is asked to run on."""


class UnreachableError(ShadowError):
    """A robot cannot put its tool at a pose."""


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """The sentences for a name that is not among the choices, with a suggestion where one is close."""
    choices = list(choices)
    close = get_close_matches(name, choices, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    return f"Unknown {kind} '{name}'.{hint} The choices are: {', '.join(choices)}."
