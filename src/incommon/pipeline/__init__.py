"""The stages of a daily run, from the inbox to a published output."""
