"""The checks that an output must pass before it is published, apart from each algorithm's own."""
