"""The live edit, and its overlay for RViz."""
