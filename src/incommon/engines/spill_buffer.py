"""An external merge by owner, for more sets than fit in memory."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from incommon.errors import RetryableError
from incommon.formats.blocks import read_arrays, write_arrays
from incommon.jit.parallel import parallel_map
from incommon.sets.collection import SetCollection, merge_sets


class SpillBuffer:
    """Holds partial sets in memory while they fit in one partition, and then in `directory`.

    `partition_size` is the maximum `estimated_size` of a partition.
    """

    def __init__(self, directory: Path, partition_size: float) -> None:
        self.directory, self.partition_size = directory, partition_size
        self.estimated_size = self.link_count = 0
        self._in_memory: list[SetCollection] = []

    def add(self, sets: SetCollection) -> None:
        self.estimated_size += sets.estimated_size
        self.link_count += sets.link_count
        self._in_memory.append(sets)
        while self._in_memory and self.partition_count > 1:
            _append_sets(self.directory / "unpartitioned", self._in_memory.pop())

    @property
    def partition_count(self) -> int:
        return compute_partition_count(self.estimated_size, self.partition_size)

    def merge_partitions(self) -> Iterator[SetCollection]:
        """Yield the merged sets of each partition, and empty the buffer."""
        in_memory = (self._in_memory.pop() for _ in range(len(self._in_memory)))
        partial_sets = chain(in_memory, _drain_file(self.directory / "unpartitioned"))
        # A split has a fixed cost for each partition, so with many, larger batches are split.
        if (batch_size := min(self.partition_count // 8, 16)) < 2:
            return merge_by_partition(partial_sets, self.directory, self.partition_count)
        batches = iter(lambda: list(islice(partial_sets, batch_size)), [])
        return merge_by_partition(map(merge_sets, batches), self.directory, self.partition_count)


@contextmanager
def open_spill_buffer(partition_size: float) -> Iterator[SpillBuffer]:
    with tempfile.TemporaryDirectory(prefix="incommon-") as directory:
        yield SpillBuffer(Path(directory), partition_size)


def compute_partition_count(estimated_size: int, partition_size: float) -> int:
    return max(math.ceil(estimated_size / partition_size), 1)


def merge_by_partition(
    partial_sets: Iterable[SetCollection], directory: Path, partition_count: int, step: int = 1
) -> Iterator[SetCollection]:
    """Yield the merged sets of each partition. All owners are in every `step`th partition."""
    if partition_count == step:
        yield merge_sets(partial_sets)
        return

    def split_sets(sets: SetCollection) -> list[SetCollection]:
        return list(sets.split_by_partition(partition_count, step))

    for parts in parallel_map(split_sets, partial_sets):
        for index, part in enumerate(parts):
            _append_sets(directory / str(index), part)
    for index in range(partition_count // step):
        yield merge_sets(_drain_file(directory / str(index)))


def _append_sets(path: Path, sets: SetCollection) -> None:
    try:
        with path.open("ab") as file:
            write_arrays(file, sets.to_arrays())
    except OSError as error:
        raise RetryableError(
            f"cannot write temporary files in {path.parent}: {error.strerror}. Staging needs about "
            "the input's uncompressed size there. Set TMPDIR to use another directory"
        ) from None


def _drain_file(path: Path) -> Iterator[SetCollection]:
    if path.exists():
        with path.open("rb") as file:
            path.unlink()
            while arrays := read_arrays(file):
                yield SetCollection.from_arrays(arrays)
