"""Reading inputs into sets: listing and opening files or frames, and running their parsers."""
