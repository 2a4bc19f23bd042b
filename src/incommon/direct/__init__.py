"""Runs an algorithm directly on its input, for the commands and the Python calls."""
