"""The Franka arm and Hand, through franky."""
