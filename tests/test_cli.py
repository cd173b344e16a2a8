"""What is common to all commands."""

import errno
import os
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool

import pytest

from shadow_bringup import cli
from shadow_core import files
from tests.helpers import refused

ALL_HELP = """
import sys, typer
from shadow_bringup import cli
groups = typer.main.get_command(cli.build()).commands
for words in [[], *([name] for name in groups), *(["calibrate", name] for name in groups["calibrate"].commands)]:
    try:
        cli.main([*words, "--help"])
    except SystemExit as end:
        assert not end.code, words
assert not {"numpy", "pydantic", "rich", "rclpy"} & set(sys.modules)
"""


def test_help_loads_nothing_heavy_and_needs_no_home():
    environment = os.environ | {"XDG_CACHE_HOME": f"{os.devnull}/cache"}
    said = subprocess.check_output([sys.executable, "-c", ALL_HELP], env=environment, text=True)
    assert "Usage: shadow calibrate refine" in said


def test_a_home_that_cannot_be_written_is_refused_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", f"{os.devnull}/cache")
    assert "Set XDG_CACHE_HOME" in refused("calibrate", "board", "--out", tmp_path / "board.pdf")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [("demo", "--out={}/demo"), ("run", "sim_record", "out:={}")])
def test_an_output_that_cannot_be_written_is_refused_before_any_work(command):
    assert f"Cannot write to {os.devnull}" in refused(*(word.format(os.devnull) for word in command))


def test_a_tilde_that_the_shell_left_is_the_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert f"Cannot read {tmp_path}/my rig~.yaml" in refused("doctor", "--rig=~/my rig~.yaml")
    (tmp_path / "board.pdf").touch()
    assert f"{tmp_path}/board.pdf exists" in refused("calibrate", "board", "--out", "~/board.pdf")


def while_handling(first, second):
    second.__context__ = first
    return second


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [
        (OSError(errno.ENOSPC, "No space"), "Error: The disk is full at {}. Make room, and try again.", ""),
        (BrokenProcessPool(), "Error: A worker process was killed, most likely for want of memory.", ""),
        (KeyboardInterrupt(), 130, "Interrupted.\n"),
        (while_handling(KeyboardInterrupt(), ImportError("initialization failed")), 130, "Interrupted.\n"),
    ],
)
def test_a_write_cut_short_gives_one_message_and_leaves_nothing(error, code, said, tmp_path, monkeypatch, capsys):
    def fail(_):
        raise error

    monkeypatch.setattr(files.os, "fsync", fail)
    with pytest.raises(SystemExit) as end:
        cli.main(["calibrate", "board", "--out", str(out := tmp_path / "board.pdf")])
    assert (str(end.value.code), capsys.readouterr().err) == (str(code).format(out), said)
    assert not list(tmp_path.iterdir())


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "shadow_operator.screen", None)
    assert "make setup" in refused("console")
