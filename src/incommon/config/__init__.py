"""Every group of settings."""
