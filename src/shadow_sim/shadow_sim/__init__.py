"""Simulated worlds, tasks and scripted experts behind the real devices' interfaces."""
