"""Single keys from a terminal."""

import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shadow_core.errors import ShadowError


@contextmanager
def keyboard(command: str) -> Iterator[None]:
    """Keys arrive unechoed and without Enter. Closing the terminal or a SIGTERM unwinds as Ctrl-C does."""
    if not sys.stdin.isatty():
        raise ShadowError(f"`shadow {command}` needs a terminal, so that a person can stop the arm. Over ssh, add -t.")
    before = termios.tcgetattr(sys.stdin)
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGHUP, signal.SIGTERM)}
    try:
        tty.setcbreak(sys.stdin, termios.TCSAFLUSH)  # which drops what was typed ahead
        yield
    finally:
        with suppress(termios.error):  # the terminal is gone
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def read_keys(timeout: float | None) -> str:
    """All that has been typed, or nothing. Raises KeyboardInterrupt for Ctrl-D, and when the terminal is gone."""
    if not select.select([sys.stdin], [], [], timeout)[0]:
        return ""
    typed = b""
    with suppress(OSError):
        typed = os.read(sys.stdin.fileno(), 65536)
    if not typed or b"\x04" in typed:
        raise KeyboardInterrupt
    return typed.decode(errors="replace")
