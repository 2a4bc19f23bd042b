"""The `incommon` command: one module for each group of subcommands."""
