"""Detecting a file's format and choosing its parser. An ambiguous file is refused."""
