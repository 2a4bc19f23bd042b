"""Queries on published outputs: lookups, comparisons, exports and the state of each day."""
