"""File storage behind one interface: a local directory, HDFS, or S3 for reading."""
