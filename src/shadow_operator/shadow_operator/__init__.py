"""The recorder, teleoperation and the console."""
