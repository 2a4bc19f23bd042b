"""The Hadoop engine: streaming jobs on YARN, and the archive that gives nodes their code."""
