"""Devices on 127.0.0.1 for the real client libraries to talk to. They prove nothing about a physical robot."""
