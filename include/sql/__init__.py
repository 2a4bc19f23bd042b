"""SQL for the checks and the Hive tables."""
