"""How far ROS traffic reaches. It stays on this host unless the user asks for the lab's network."""

import os
from pathlib import Path

from shadow_core.errors import ConfigError, unknown

NETWORKS = ("loopback", "lan")
CHOICE = "SHADOW_NETWORK"


def environment(network: str | None = None) -> dict[str, str]:
    """The variables that every process of a graph needs. Without `network`, `SHADOW_NETWORK` decides, else loopback."""
    network = network or os.environ.get(CHOICE) or "loopback"
    if network not in NETWORKS:
        raise ConfigError(unknown("network", network, NETWORKS))
    profile = str(Path(__file__).with_name(f"{network}.xml"))
    if network == "lan":  # a lab that opens up may have a middleware or a profile of its own
        own = os.environ.get("FASTRTPS_DEFAULT_PROFILES_FILE", "")
        profile = own if own and not own.endswith("shadow_node/loopback.xml") else profile
        return {CHOICE: network, "FASTRTPS_DEFAULT_PROFILES_FILE": profile, "ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}
    return {
        CHOICE: network,
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",  # any other would ignore the profile, and listen everywhere
        "FASTRTPS_DEFAULT_PROFILES_FILE": profile,
        # LOCALHOST would replace the profile's transports with ones that listen on all interfaces.
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_LOCALHOST_ONLY": "",
        "ROS_STATIC_PEERS": "",
        "ROS_DISCOVERY_SERVER": "",
    }
