"""The packages say truly what they need."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
from diagnostic_msgs.msg import DiagnosticArray

from shadow_core.files import install_prefixes, share_dir
from shadow_node import qos
from tests.graphs.running import collect, probe, running
from tests.helpers import eventually

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = sorted(path.parent for path in ROOT.glob("src/*/setup.py"))
FROM_ROS = re.compile(r"shadow_\w+|\w+_(msgs|srvs|interfaces)|rclpy|tf2_ros|cv_bridge|launch|launch_ros|rosidl_\w+")


def ros_imports(package):
    """Static imports, and the `module:Name` strings by which graphs and drivers are found."""
    names = set()
    for file in package.glob(f"{package.name}/**/*.py"):
        for node in ast.walk(ast.parse(text := file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                names |= {module.split(".")[0] for module in modules}
        names |= set(re.findall(r'"(shadow_\w+)\.[\w.]+:', text)) if package.name == "shadow_bringup" else set()
    return {"tf2_ros_py" if name == "tf2_ros" else name for name in names - {package.name} if FROM_ROS.fullmatch(name)}


@pytest.mark.parametrize("package", PACKAGES, ids=lambda path: path.name)
def test_package_xml_declares_what_the_code_imports(package):
    manifest = ElementTree.parse(package / "package.xml").getroot()
    assert (manifest.findtext("name"), manifest.findtext("version")) == (package.name, PYPROJECT["project"]["version"])
    assert ros_imports(package) <= {element.text for element in manifest.iter("exec_depend")}
    assert f"src/{package.name}/{package.name}" in PYPROJECT["tool"]["scikit-build"]["wheel"]["packages"]


def names(lines):
    return {re.split(r"[^\w.-]", line)[0].lower().replace("_", "-") for line in lines}


def test_the_lock_pins_every_dependency():
    project = PYPROJECT["project"]
    wanted = project["dependencies"] + [
        name for extra in ("dev", "drivers") for name in project["optional-dependencies"][extra]
    ]
    assert names(wanted) <= names((ROOT / "requirements.lock").read_text().split())


def test_no_ros_wheel_is_asked_for_beside_a_ros_install():
    listed = subprocess.check_output(
        [sys.executable, ROOT / "packaging/requirements.py", "dev", "drivers"], text=True
    ).split()
    assert "numpy<2" in listed and "torch" in names(listed)
    assert not [name for name in listed if name.startswith("ros-")]


def test_a_node_runs_by_itself(namespace):
    """In a colcon workspace, through the executable that `ros2 run` would start."""
    installed = [path for prefix in install_prefixes() if (path := prefix / "lib/shadow_node/container").exists()]
    container = installed[:1] or [sys.executable, "-m", "shadow_node.container"]
    rig = share_dir() / "config/rigs/sim_panda.yaml"
    arguments = ["mask=shadow_mask.node:MaskNode", "--ros-args", "-r", f"__ns:={namespace}", "-p", f"rig:={rig}"]
    with running(*container, *arguments), probe(namespace) as node:
        reports = collect(node, DiagnosticArray, "/diagnostics", qos.RECENT)
        assert eventually(lambda: f"{namespace}/mask" in [report.status[0].name for report in list(reports)], 120)
