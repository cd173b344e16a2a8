"""Rotations and the URDF reader, against SciPy and yourdfpy."""

import math
import subprocess
import sys

import numpy as np
import pytest
import yourdfpy
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from shadow_core import rotations
from shadow_core.errors import ConfigError
from shadow_core.urdf import read_links, resolve

ARM = """<robot name="r"><link name="a"/><link name="b"/>
<joint name="j" type="revolute"><parent link="a"/><child link="b"/><axis xyz="0 0 1"/></joint></robot>"""


@given(st.tuples(*[st.floats(-7, 7)] * 3))
@example((math.pi, 0, 0))
@example((0.3, math.pi / 2, -1.0))
@example((0, 1e-12, 0))
def test_rotations_match_scipy(numbers):
    assert rotations.matrix_from_rotvec(numbers) == pytest.approx(Rotation.from_rotvec(numbers).as_matrix(), abs=1e-12)
    turn = Rotation.from_euler("xyz", numbers)
    matrix = turn.as_matrix()
    quat, rotvec = rotations.quat_from_matrix(matrix), rotations.rotvec_from_matrix(matrix)
    assert quat[3] >= 0 and np.linalg.norm(quat) == pytest.approx(1) and np.linalg.norm(rotvec) <= math.pi + 1e-12
    for ours in (
        rotations.matrix_from_rpy(*numbers),
        rotations.matrix_from_quat(3 * turn.as_quat()),
        Rotation.from_quat(quat).as_matrix(),
        Rotation.from_rotvec(rotvec).as_matrix(),
        Rotation.from_euler("xyz", rotations.rpy_from_matrix(matrix)).as_matrix(),
    ):
        assert ours == pytest.approx(matrix, abs=1e-12)


@pytest.mark.parametrize("quat", [(0, 0, 0, 0), (math.nan, 0, 0, 1), (math.inf, 0, 0, 1)])
def test_what_is_no_rotation_is_refused(quat):
    with pytest.raises(ValueError, match="not a rotation"):
        rotations.matrix_from_quat(quat)


@pytest.mark.parametrize(
    "urdf", ["pybullet_data/franka_panda/panda.urdf", "airo_models/arms/ur5e/ur5e.urdf"]
)  # the second has a prefix that it never declares
def test_a_makers_urdf_reads_as_yourdfpy_reads_it(urdf, tmp_path):
    ours = {link.name: link for link in read_links(f"package://{urdf}")}
    theirs = yourdfpy.URDF.load(resolve(f"package://{urdf}", tmp_path), build_scene_graph=False, load_meshes=False)
    assert {link.name: len(link.visuals) for link in theirs.robot.links} == {n: len(v.visuals) for n, v in ours.items()}
    for joint in theirs.robot.joints:
        link = ours[joint.child]
        assert (link.joint, link.parent, link.kind) == (joint.name, joint.parent, joint.type)
        assert link.parent_from_joint.matrix == pytest.approx(np.eye(4) if joint.origin is None else joint.origin)
        if joint.type != "fixed":
            assert (*link.axis, *link.limits) == pytest.approx((*joint.axis, joint.limit.lower, joint.limit.upper))


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("</robot>", "", "no element found: line 2"),
        ('child link="b"', 'child link="c"', "names the link c"),
        ("0 0 1", "0 0 0", "has no length"),
        ("0 0 1", "0 1", "should be 3 finite numbers"),
        ("revolute", "floating", "is floating"),
        ('<parent link="a"/>', "", "has no <parent>"),
        ('<link name="b"/>', '<link name="b"/><link name="c"/>', "one tree"),
    ],
)
def test_a_broken_urdf_is_named(right, wrong, message, tmp_path):
    (tmp_path / "arm.urdf").write_text(ARM.replace(right, wrong))
    with pytest.raises(ConfigError, match=message):
        read_links(str(tmp_path / "arm.urdf"))


def test_a_warm_start_loads_neither_the_mesh_library_nor_a_compiler():
    script = """
import sys
from shadow_core.edit import load_robot, make_renderer
robot = load_robot("ur5e+franka_hand")
robot.solve(robot.tool_pose(robot.rest))
make_renderer("numba", [robot])
print([name for name in ("trimesh", "scipy.spatial", "numba.np.random.legacy") if name in sys.modules])
"""
    runs = (subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2))
    assert "[]\n" in runs  # the first may have to fill the caches
