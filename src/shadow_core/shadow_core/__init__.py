"""Poses, robots, IK, cameras, rigs, silhouettes, the edit and motion limits."""
