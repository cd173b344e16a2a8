"""Runs a checkpoint on a Panda."""

from launch import LaunchDescription

from shadow_bringup.launching import describe


def generate_launch_description() -> LaunchDescription:
    return describe("panda_eval")
