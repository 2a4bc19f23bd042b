"""Readers and writers for inputs, staged sets and results."""
