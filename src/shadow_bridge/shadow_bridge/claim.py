"""One bridge to a namespace. With two, a start call meant for a simulation could reach a real arm."""

import hashlib
import socket

from shadow_core.errors import ConfigError


def claim(domain: int, namespace: str) -> socket.socket:
    """Held until the socket is closed or its process ends. It is only a name: nothing can connect to it."""
    holder = socket.socket(socket.AF_UNIX)
    try:
        holder.bind(f"\0shadow-bridge-{hashlib.sha256(f'{domain}{namespace}'.encode()).hexdigest()}")
    except OSError:
        holder.close()
        raise ConfigError(
            f"A bridge is already running in the namespace {namespace} of ROS domain {domain}."
            " End it, or give this graph its own with namespace:=NAME."
        ) from None
    return holder
