"""Each module has `run(seed) -> list[dict]`, whose rows hold a case and its baseline, measured in the same run."""
