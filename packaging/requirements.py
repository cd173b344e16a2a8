"""Prints the dependencies of pyproject.toml for `pip install -r`, where colcon and not pip builds the packages."""

import argparse
import tomllib
from pathlib import Path


def requirements(extras: list[str], *, ros_wheels: bool) -> list[str]:
    """With `ros_wheels`, ROS itself comes from pip too, with all that building against it takes."""
    pyproject = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
    project = pyproject["project"]
    wanted = project["dependencies"] + [name for extra in extras for name in project["optional-dependencies"][extra]]
    # Jazzy's cv_bridge and message bindings are compiled against NumPy 1.26.
    wanted += ["numpy<2", *pyproject["dependency-groups"]["colcon"]]
    if ros_wheels:
        return wanted + pyproject["build-system"]["requires"]
    return [name for name in wanted if not name.startswith("ros-")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="*")
    parser.add_argument("--ros-wheels", action="store_true")
    arguments = parser.parse_args()
    print("\n".join(requirements(arguments.extras, ros_wheels=arguments.ros_wheels)))
