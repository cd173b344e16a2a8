"""Records demonstrations on a UR5e."""

from launch import LaunchDescription

from shadow_bringup.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("ur5e_record")
