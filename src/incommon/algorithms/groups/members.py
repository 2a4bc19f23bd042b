"""A group's members, and its sizes on earlier days. Rows are filtered in Arrow, not in Python."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from incommon.algorithms.answers.models import PastSize
from incommon.catalog.outputs import PublishedOutput, open_version
from incommon.catalog.versions import list_live_outputs
from incommon.formats.parquet_parts import filter_by_id

COLUMN_TYPES = {"group_id": pa.string(), "size": pa.int64(), "member": pa.string()}
# With a header, the parser cannot mistake the start of an id for a byte order mark.
HEADER = "\t".join(COLUMN_TYPES).encode() + b"\n"
MIN_PROBE_ROWS = 1 << 20  # rows that are tested against one hash table of members


class Members:
    """The members of the group `group_id` of `output`. `ids` is an Arrow array in byte order."""

    def __init__(self, output: PublishedOutput, group_id: str) -> None:
        self.output, self.group_id = output, group_id
        chunks = []
        for table in _read_tables(output, substring=group_id):
            chunks += filter_by_id(table, ["group_id"], group_id)["member"].chunks
        self.ids = pa.chunked_array(chunks, pa.string())

    def list_first(self, max_count: int) -> list[str]:
        return list(self.ids[:max_count].to_pylist())

    def list_sample(self, max_count: int) -> list[str]:
        """Return evenly spaced members, because adjacent ids may be unusually similar."""
        count = min(len(self.ids), max_count)
        return [self.ids[index * len(self.ids) // count].as_py() for index in range(count)]

    def find_past_sizes(self, day_count: int) -> list[PastSize]:
        """Follow the group back through up to `day_count` published days, and return oldest first.

        The first day without a predecessor has the size 0, and ends the history.
        """
        storage, job, day = self.output.storage, self.output.job, self.output.manifest.day
        directories = list_live_outputs(storage, job.name)
        earlier_days = sorted((other for other in directories if str(other) < day), reverse=True)
        group, sizes = self, [PastSize(day, self.group_id, len(self.ids))]
        for earlier_day in earlier_days[:day_count]:
            with (
                open_version(storage, job, group.output.directory) as later,
                open_version(storage, job, directories[earlier_day]) as earlier,
            ):
                predecessor = group._find_predecessor(earlier, later)
            if predecessor is None:
                sizes.append(PastSize(str(earlier_day), None, 0))
                break
            group = predecessor
            sizes.append(PastSize(str(earlier_day), group.group_id, len(group.ids)))
        return sizes[::-1]

    def _find_predecessor(self, earlier: PublishedOutput, later: PublishedOutput) -> Members | None:
        """Return the group of `earlier` that this group of `later` succeeds.

        The rule is that of `group_events.sql`. Of several, the one that shares most is chosen.
        """
        overlaps = self._count_overlaps(earlier)
        max_shared = max(overlaps.values(), default=0)
        for group_id, size in sorted(overlaps, key=lambda group: (-overlaps[group], group)):
            shared = overlaps[group_id, size]
            is_majority = 2 * shared > min(size, len(self.ids))
            if is_majority or shared == max_shared:
                candidate = Members(earlier, group_id)
                if is_majority or shared == max(candidate._count_overlaps(later).values()):
                    return candidate
        return None

    def _count_overlaps(self, output: PublishedOutput) -> Counter[tuple[str, int]]:
        """Return how many of these members each (group id, size) of `output` has."""
        overlaps, value_set = Counter[tuple[str, int]](), self.ids.combine_chunks()
        min_rows = max(MIN_PROBE_ROWS, 4 * len(self.ids))
        for table in _concatenate_tables(_read_tables(output), min_rows):
            rows = table.filter(pc.is_in(table["member"], value_set=value_set))
            counts = pc.value_counts(rows["group_id"])
            group_ids = counts.field("values")
            sizes = rows["size"].take(pc.index_in(group_ids, value_set=rows["group_id"]))
            keys = zip(group_ids.to_pylist(), sizes.to_pylist(), strict=True)
            overlaps.update(dict(zip(keys, counts.field("counts").to_pylist(), strict=True)))
        return overlaps


def _concatenate_tables(tables: Iterator[Any], min_rows: int) -> Iterator[Any]:
    pending, row_count = [], 0
    for table in tables:
        pending.append(table)
        if (row_count := row_count + len(table)) >= min_rows:
            yield pa.concat_tables(pending)
            pending, row_count = [], 0
    if pending:
        yield pa.concat_tables(pending)


def _read_tables(output: PublishedOutput, substring: str = "") -> Iterator[Any]:
    """Yield the rows as tables. A block of TSV without `substring` is skipped unparsed."""
    options = {
        "read_options": csv.ReadOptions(use_threads=False),
        "parse_options": csv.ParseOptions(delimiter="\t", quote_char=False),
        "convert_options": csv.ConvertOptions(column_types=COLUMN_TYPES),
    }
    for data, _ in output.rows.read_batches():
        if not isinstance(data, bytes):
            yield pa.Table.from_batches([data.rename_columns(list(COLUMN_TYPES))])
        elif substring.encode() in data:
            yield csv.read_csv(pa.BufferReader(HEADER + data), **options)
