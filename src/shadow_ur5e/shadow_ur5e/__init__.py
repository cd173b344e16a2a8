"""The UR5e, through ur_rtde."""
