"""Faster CPU versions of the network's leaves, its convolutions and norms. The network itself is written once."""
