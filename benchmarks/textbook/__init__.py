"""The textbook Java jobs, which work a record at a time: the baseline on Hadoop."""
