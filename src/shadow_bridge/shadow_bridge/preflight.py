"""Whether a rig describes the arm that answers. The bridge does not start unless it does."""

import math
from dataclasses import dataclass

from shadow_bridge.drivers import ArmState
from shadow_core.poses import Pose
from shadow_core.rig import Rig
from shadow_core.robot import load_robot

MODEL_RADIANS = 0.02
PAYLOAD_KILOGRAMS = 0.15


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool
    message: str  # what was measured and, for a failure, how to mend it


def preflight(rig: Rig, arm: ArmState) -> list[Finding]:
    return [_kinematics(rig, arm)] if rig.simulated else [_payload(rig, arm), _kinematics(rig, arm)]


def _payload(rig: Rig, arm: ArmState) -> Finding:
    if rig.payload is None:
        remedy = "Add `payload: {mass: KG, centre: [X, Y, Z]}` for all that hangs on the flange."
        return Finding("payload", False, f"The rig has no payload, so contact forces would be wrong. {remedy}")
    if arm.payload is not None and abs(arm.payload - rig.payload.mass) > PAYLOAD_KILOGRAMS:
        return Finding(
            "payload",
            False,
            f"The controller carries {arm.payload:.2f} kg, but the rig's payload is {rig.payload.mass:g} kg."
            " Correct the rig, or the end effector in the controller's settings.",
        )
    return Finding("payload", True, f"{rig.payload.mass:g} kg.")


def _kinematics(rig: Rig, arm: ArmState) -> Finding:
    robot = load_robot(rig.robot)
    if len(arm.joints) != len(robot.rest):
        message = f"The arm has {len(arm.joints)} joints, but {robot.name} has {len(robot.rest)}. Correct `robot`."
        return Finding("kinematics", False, message)

    def agree(ours: Pose) -> bool:
        metres, radians = ours.distance_to(arm.base_from_tool)
        return metres <= rig.limits.max_model_error and radians <= MODEL_RADIANS

    ours = robot.tool_pose(arm.joints)
    metres, radians = ours.distance_to(arm.base_from_tool)
    measured = f"Our tool pose is {metres * 1000:.1f} mm and {math.degrees(radians):.1f} degrees from the controller's"
    if agree(ours):
        return Finding("kinematics", True, f"{measured}.")
    if agree(Pose.from_rotvec((0, 0, 0), (0, 0, math.pi)) @ ours):
        remedy = "The two bases are half a turn apart: the URDF's `base` must be the controller's frame."
    else:
        remedy = (
            "Check the rig's robot and mount, and give a UR its `calibration` file. A tool frame that is set in the"
            f" controller must be {robot.flange_from_tool} from {robot.flange_frame}."
        )
    return Finding(
        "kinematics", False, f"{measured}; limits.max_model_error is {rig.limits.max_model_error:g} m. {remedy}"
    )
