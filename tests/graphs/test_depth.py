"""The live edit with depth."""

import itertools

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image, JointState

from benchmarks._occluded import TARGET, Studio, settings_for
from shadow_core.edit import Editor
from shadow_core.robot import load_robot
from shadow_mask.node import MaskNode
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.container import Container
from shadow_node.messages import make_header, msg_from_image, msg_from_state, rgb_from_msg
from shadow_sim.rigs import sim_intrinsics
from tests.graphs.running import collect
from tests.helpers import eventually

LENS = sim_intrinsics(160, 120)


@pytest.mark.parametrize("method", ["shadow", "mirage"])
def test_the_mask_node_waits_for_depth_and_edits_with_it(tmp_path, namespace, method):
    studio, settings = Studio(TARGET, LENS), settings_for(LENS, (84, 84)).replace(method=method)
    shot, rig = (
        studio.shoot(0),
        studio.rig.replace(cameras={"camera": studio.rig.cameras["camera"].replace(depth=True)}),
    )
    rig.save(tmp_path / "rig.yaml")
    settings.save(tmp_path / "edit.yaml")
    stamps, depth_lag = itertools.count(10**9, 33_000_000), [10**9]

    with Container([], namespace) as container:
        container.add(MaskNode, "mask", rig=str(tmp_path / "rig.yaml"), edit=str(tmp_path / "edit.yaml"))
        camera = container.add(ShadowNode, "camera")
        joints = camera.create_publisher(JointState, "joint_states", qos.STREAM)
        images, depths = (camera.create_publisher(Image, f"camera/{t}image_raw", qos.STREAM) for t in ("", "depth/"))

        def capture():
            stamp = next(stamps)
            joints.publish(msg_from_state(load_robot(TARGET), shot.state, stamp))
            images.publish(msg_from_image(shot.rgb, make_header(stamp, "")))
            depths.publish(msg_from_image(shot.depth_mm, make_header(stamp - depth_lag[0], ""), "16UC1"))

        camera.every(0.02, capture)
        edited = collect(camera, Image, "mask/image", qos.STREAM)
        reports = collect(camera, DiagnosticArray, "/diagnostics", qos.STREAM)
        eventually(lambda: any("camera/depth/image_raw" in s.message for r in reports for s in r.status))
        assert not edited
        depth_lag[0] = 10_000_000
        picture = rgb_from_msg(eventually(lambda: edited)[0])

    wanted, plain = (
        Editor.for_deployment(s, TARGET, rig.calibration())
        .apply({"camera": shot.rgb}, shot.state, {"camera": shot.depth_mm})
        .images["camera"]
        for s in (settings, settings.replace(depth=()))
    )
    assert np.array_equal(picture, wanted) and not np.array_equal(picture, plain)
