"""Hand-eye calibration, silhouette refinement and the placement check."""
