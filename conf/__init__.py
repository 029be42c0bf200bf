"""Hydra config groups. A package, so that they are found wherever Foldwise is installed."""
