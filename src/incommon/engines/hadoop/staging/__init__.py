"""Staging as a streaming job, for inputs that are too large to parse on one machine."""
