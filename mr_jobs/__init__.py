"""The mrjob adapter for the algorithms, its shuffle protocols, and the standalone jobs."""
