import os
import sys
import sysconfig
import tempfile
from pathlib import Path

from setuptools import find_packages, setup

NAME = "shadow_bringup"
HERE = Path(__file__).resolve().parent
WORKSPACE = HERE.parents[1]


def shipped(folder: str) -> list[tuple[str, list[str]]]:
    files = sorted(path for path in (WORKSPACE / folder).rglob("*.*") if "__pycache__" not in path.parts)
    return [(f"share/{NAME}/{path.parent.relative_to(WORKSPACE)}", [os.path.relpath(path, HERE)]) for path in files]


with tempfile.TemporaryDirectory() as scratch:
    # `ros2 launch` runs on the system's Python. Sourcing the workspace gives it the pip packages of the Python that
    # built the workspace; colcon.meta registers this hook.
    hook = Path(scratch) / "python_environment.dsv"
    # From the executable, because colcon points sys.prefix at the install folder.
    packages = sysconfig.get_path("purelib", vars={"base": str(Path(sys.executable).parents[1])})
    hook.write_text(f"prepend-non-duplicate;PYTHONPATH;{packages}\n")
    setup(
        name=NAME,
        version="0.1.0",
        packages=find_packages(),
        package_data={"": ["*.j2"]},
        data_files=[
            ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
            (f"share/{NAME}", ["package.xml"]),
            (f"share/{NAME}/hook", [os.path.relpath(hook, HERE)]),
            *shipped("launch"),
            *shipped("config"),
            *shipped("urdf"),
        ],
        entry_points={"console_scripts": [f"shadow = {NAME}.cli:main"]},
    )
