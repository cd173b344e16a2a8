import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from shadow_data.dataset import Dataset

PAGE = Path(__file__).parents[2] / "docs/robots.md"


def test_the_page_adds_an_xarm7(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.M | re.S):
        if language == "yaml":
            Path(block.splitlines()[0].removeprefix("# ")).write_text(block)
        elif language == "python":
            exec(block, {})
        else:
            subprocess.run(["bash", "-ec", block], check=True)
    dataset = Dataset("xarm7.zarr")
    assert (dataset.robot.name, len(dataset.episodes), dataset.joints.shape[1]) == ("xarm7+robotiq_2f85", 2, 7)
    assert Path("xarm7.png").stat().st_size > 1000
    at_rest = re.search(r"tool is at \((.*)\) m", capsys.readouterr().out)[1]
    assert [float(number) for number in at_rest.split(",")] == pytest.approx([0.48, 0, 0.15], abs=0.1)
