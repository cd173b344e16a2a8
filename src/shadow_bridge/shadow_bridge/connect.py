"""Opens the devices that a rig names. Drivers are found by name, so that none is imported unless it is used."""

import pkgutil

from shadow_bridge.drivers import Devices
from shadow_core.rig import Rig
from shadow_node.process import Process


def open_devices(rig: Rig, process: Process) -> Devices:
    return pkgutil.resolve_name("shadow_sim.devices:open_devices")(rig, process)
