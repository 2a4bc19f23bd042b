"""What the lookups of all algorithms share: the base class and the answer model."""
