"""A handful of tool poses from which to refine a camera's pose."""

import numpy as np

from shadow_core.poses import Pose, ToolTarget
from shadow_core.rig import Rig
from shadow_core.robot import load_robot

# Shares of the workspace along x, y and z, and degrees about the vertical. In this order the way round is short.
_STOPS = (
    (0.2, 0.25, 0.30, -30),
    (0.5, 0.15, 0.55, 0),
    (0.8, 0.30, 0.30, 30),
    (0.75, 0.7, 0.30, -30),
    (0.5, 0.85, 0.55, 0),
    (0.2, 0.75, 0.30, 30),
)


def tour(rig: Rig) -> list[ToolTarget]:
    """Spread over the workspace, clear of its floor, and turned about the start's orientation. All are in reach.

    It does not depend on the camera's pose, which is in doubt. Reach each by homing, as they are far apart.
    """
    robot, box = load_robot(rig.robot), rig.limits.workspace
    start = rig.start or robot.tool_pose(robot.rest)
    targets = []
    for *shares, degrees in _STOPS:
        place = box.lower + np.subtract(box.upper, box.lower) * shares
        turned = Pose.from_rotvec(place, (0, 0, np.radians(degrees))) @ Pose.from_rotation((0, 0, 0), start.rotation)
        for pose in (turned.towards(start, retreat) for retreat in (0.0, 0.25, 0.5)):
            solution = robot.solve(pose)
            least = np.linalg.svd(robot.jacobian(solution.joints), compute_uv=False)[-1]
            if solution.reached and least > 2 * rig.limits.min_singular_value:
                targets.append(ToolTarget(pose, robot.max_width))
                break
    return targets
