"""Bags as files: finding, reading and writing them. Nothing here knows a robot."""
