"""What RViz shows, as plain functions and files."""

import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest
import yourdfpy
from ruamel.yaml import YAML

from shadow_bringup.rviz import rviz_config
from shadow_core.edit import Editor
from shadow_core.edit_settings import EditSettings, PlacedRobot
from shadow_core.outlines import REAL_RGB, VIRTUAL_RGB, Outliner
from shadow_core.poses import Pose
from shadow_core.robot import RobotState
from shadow_core.specs import RobotSpec
from shadow_sim.rigs import WORLD_FROM_CAMERA, sim_intrinsics, sim_rig
from shadow_state.frames import description, moving_edges, static_edges
from shadow_state.markers import limit_markers

ROOT = Path(__file__).parents[2]
PANDA, UR5E = RobotSpec.named("panda+franka_hand"), RobotSpec.named("ur5e+robotiq_2f85")
ASIDE, LENS = Pose.from_rotvec((0, 0.2, 0), (0, 0, -0.4)), sim_intrinsics(320, 240)
RIG = sim_rig(UR5E, ASIDE, LENS)
STATE = RobotState(np.array([0.1, -1.4, 1.7, -1.8, -1.5, -1.6]), 0.04)

# The property names in Jazzy's RViz, which ignores any other key without a word.
QOS = {"Value", "Depth", "History Policy", "Reliability Policy", "Durability Policy"}
PROPERTIES = {
    "Grid": {"Cell Size", "Plane Cell Count", "Color", "Alpha"},
    "RobotModel": {"Alpha", "TF Prefix", "Description Source", "Description Topic"},
    "Image": {"Topic"},
    "Path": {"Topic", "Color", "Pose Style", "Length", "Radius"},
    "MarkerArray": {"Topic"},
    "TF": {"Marker Scale"},
}


@pytest.fixture(scope="module")
def editor():
    targets = (PlacedRobot(robot=UR5E, source_from_base=ASIDE),)
    settings = EditSettings(source=PANDA, targets=targets, cameras=sim_rig(PANDA, None, LENS).calibration())
    return Editor.for_deployment(settings, UR5E, RIG.calibration())


def test_the_edges_make_one_tree_in_which_both_tools_meet(editor):
    edges = static_edges(editor.stage, RIG) + moving_edges(editor.stage, STATE)
    by_child = {edge.child: edge for edge in edges}
    assert len(by_child) == len(edges)

    def base_from(frame):
        return Pose() if frame == "base_link" else base_from(by_child[frame].parent) @ by_child[frame].parent_from_child

    assert base_from("tool") == editor.stage.real.tool_pose(STATE.joints)
    assert base_from("virtual/tool").matrix == pytest.approx(base_from("tool").matrix, abs=1e-6)
    assert base_from("virtual/panda_link0") == ASIDE.inverse()
    assert ASIDE @ base_from("camera_optical_frame") == WORLD_FROM_CAMERA
    assert base_from("virtual/left_fingertip").distance_to(base_from("virtual/right_fingertip"))[0] == pytest.approx(
        0.04
    )


def test_another_library_poses_the_description_as_we_do(editor, tmp_path):
    robot = editor.stage.real
    (tmp_path / "robot.urdf").write_text(text := description(robot))
    model = yourdfpy.URDF.load(tmp_path / "robot.urdf", load_meshes=False)
    model.update_cfg({name: robot.joint_positions(STATE)[name] for name in model.actuated_joint_names})
    for link in robot.links:
        assert model.get_transform(link.name) == pytest.approx(robot.link_pose(STATE, link.name).matrix, abs=1e-9)
    meshes = re.findall('filename="file://(.*?)"', text)
    assert len(meshes) > 10 and all(Path(mesh).is_file() for mesh in meshes)


def test_outlines_lie_on_the_silhouettes_edges(editor):
    outliner, grey = Outliner(editor), np.full((240, 320, 3), 128, np.uint8)
    picture = outliner.draw("camera", grey, STATE)
    for real, colour in ((True, REAL_RGB), (False, VIRTUAL_RGB)):
        drawn, inside = (picture == colour).all(axis=2), np.pad(outliner.silhouette("camera", STATE, real=real) > 0, 1)
        deep_inside = inside[:-2, 1:-1] & inside[2:, 1:-1] & inside[1:-1, :-2] & inside[1:-1, 2:]
        assert drawn.sum() > 200 and inside[1:-1, 1:-1][drawn].all() and not deep_inside[drawn].any()
    assert (grey == 128).all()


def test_the_workspace_marker_is_the_guards_box():
    limits = RIG.limits.replace(workspace={"lower": (0.2, -0.1, 0), "upper": (0.6, 0.3, 0.5)})
    (marker,) = limit_markers(limits, "base_link").markers
    assert (marker.pose.position.x, marker.pose.position.y, marker.scale.x, marker.scale.z) == pytest.approx(
        (0.4, 0.1, 0.4, 0.5)
    )


def test_rviz_knows_every_key_and_the_graph_has_every_topic():
    manager = YAML(typ="safe").load(rviz_config("panda_link0", "/lab"))["Visualization Manager"]
    assert manager["Global Options"]["Fixed Frame"] == "panda_link0"
    nodes = "".join(path.read_text() for path in ROOT.glob("src/shadow_[msp]*/*/*.py"))
    published = set(re.findall(r'create_publisher\(\s*[\w.]+, f?"(?:\{.*?\})?([\w/]+)"', nodes))
    for display in manager["Displays"]:
        package, kind = display["Class"].split("/")
        assert package == "rviz_default_plugins" and "Enabled" in display
        assert display.keys() <= {"Class", "Name", "Enabled"} | PROPERTIES[kind]
        if topic := display.get("Topic") or display.get("Description Topic"):
            assert topic.keys() <= QOS
            assert topic["Value"].removeprefix("/lab/").removeprefix("virtual/") in published


@pytest.mark.parametrize(
    "plugin",
    [
        "shadow_bridge.node:BridgeNode",
        "shadow_camera.node:CameraNode",
        "shadow_mask.node:MaskNode",
        "shadow_mask.watch:WatchNode",
        "shadow_policy.node:PolicyNode",
        "shadow_sim.node:SceneNode",
        "shadow_operator.recorder:RecorderNode",
        "shadow_operator.session:SessionNode",
        "shadow_operator.teleop:TeleopNode",
    ],
)
def test_every_parameter_is_described_and_in_the_manual(plugin):
    node = pkgutil.resolve_name(plugin)
    section = (ROOT / "docs/nodes.md").read_text().split(f"\n## {node.NAME}\n")[1].split("\n## ")[0]
    for name, field in node.Parameters.model_fields.items():
        assert field.description and f"`{name}`" in section
