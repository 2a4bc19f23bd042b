"""The engines that stage an input and run a job's steps: in this process, or on Hadoop."""
