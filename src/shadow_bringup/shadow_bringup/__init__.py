"""The graphs, the launch files and the shadow command."""
