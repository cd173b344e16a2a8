"""Opens a rig's camera. A driver is imported only when it is used, as is its vendor's library."""

import pkgutil

from shadow_camera.source import FrameSource
from shadow_core.rig import Rig
from shadow_node.process import Process

DRIVERS = {
    "realsense": "shadow_camera.realsense:open_camera",
    "uvc": "shadow_camera.uvc:open_camera",
    "external": "shadow_camera.external:open_camera",
    "sim": "shadow_sim.devices:open_camera",
}


def open_camera(rig: Rig, name: str, process: Process) -> FrameSource:
    return pkgutil.resolve_name(DRIVERS[rig.cameras[name].driver])(rig, name, process)
