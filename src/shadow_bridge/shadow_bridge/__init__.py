"""The action server, guard and watchdog around any arm and gripper; the Robotiq drivers."""
