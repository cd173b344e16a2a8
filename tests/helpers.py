"""What tests of several packages share."""

import subprocess
import sys
import time

import pytest

from shadow_bringup.cli import main


def shadow(*arguments, check=True, timeout=240, **options):
    """Runs the real command line."""
    command = [sys.executable, "-m", "shadow_bringup", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def refusal(*arguments):
    """The one message that a user's mistake gets."""
    done = shadow(*arguments, check=False)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr, done.stderr
    assert done.stderr.count("Error") == 1, done.stderr
    return done.stderr


def refused(*arguments):
    """As `refusal`, in this process, which saves the imports."""
    with pytest.raises(SystemExit, match=r"^Error: ") as end:
        main(list(map(str, arguments)))
    return end.value.code


def eventually(condition, timeout=30.0):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value
