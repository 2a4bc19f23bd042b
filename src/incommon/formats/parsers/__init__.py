"""Parsers: from a chunk of text, or a batch of Arrow columns, to sets and bad lines."""
