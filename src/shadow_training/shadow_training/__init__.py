"""Training, evaluation in simulation and reports."""
