"""Draws masks, outlines and TF for a robot that something else drives, or for `ros2 bag play`."""

from launch import LaunchDescription

from shadow_bringup.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("monitor")
