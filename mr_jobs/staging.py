"""Stages a large input. Only the Hadoop engine starts it, after it has written the configuration.

map     a split of a text file, or whole files -> (reducer, block of its owners)
reduce  its owners, merged -> files of `_sets` for each sink, and their statistics
"""

import tempfile
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from incommon.engines.hadoop.staging.messages import CONFIG_FILE, StagingTaskConfig
from incommon.engines.hadoop.staging.tasks import StagingMapper, reduce_partitions
from mr_jobs import shuffle
from mr_jobs.task import BlockTask, download_files, get_hadoop_property, upload_directory


class StagingTask(BlockTask):
    @cached_property
    def config(self) -> StagingTaskConfig:
        return StagingTaskConfig.deserialize(Path(CONFIG_FILE).read_bytes())

    def run_mapper(self, step_num: int = 0) -> None:
        names = (f"mapreduce.map.input.{name}" for name in ("file", "start", "length"))
        url, start, length = map(get_hadoop_property, names)
        with self.open_protocol() as protocol:
            end = int(start) + int(length)
            mapper = StagingMapper(self.config, urlsplit(url).path, int(start), end)
            blocks = mapper.map_blocks(self.stdin, download_files, self.options.reducers)
            shuffle.send_blocks(protocol, blocks)

    def run_reducer(self, step_num: int = 0) -> None:
        with self.open_protocol() as protocol, tempfile.TemporaryDirectory(dir=".") as directory:
            output, count = Path(directory, "output"), self.options.reducers
            for index, groups in shuffle.receive_blocks(protocol):
                reduce_partitions(self.config, groups, index, count, output, Path(directory))
            upload_directory(output)


if __name__ == "__main__":
    StagingTask.run()
