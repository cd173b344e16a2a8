"""Records a scripted expert's demonstrations in simulation."""

from launch import LaunchDescription

from shadow_bringup.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("sim_record")
