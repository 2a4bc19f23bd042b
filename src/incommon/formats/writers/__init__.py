"""Writers that encode batches of columns in each output format."""
