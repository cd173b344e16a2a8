"""Other projects' checkpoints. Reading one needs no torch, and never runs anything from the file."""
