"""The in-memory representation of owners and their item sets, and operations on it."""
