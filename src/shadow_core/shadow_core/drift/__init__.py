"""Whether a fixed camera still sees what its calibration, and a checkpoint, say that it does."""
