"""The base of the checks that load every link, since a row can depend on any set.

It is separate from `rows` because it imports numpy and the kernels.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from incommon.catalog.manifest import CheckResult
from incommon.config.columns import Column, ColumnKind, Columns
from incommon.config.jobs import JobOptions
from incommon.formats.packed_sets import read_staged_partitions
from incommon.formats.writers.arrow import ArrowWriter
from incommon.jit.arrays import split_ranges
from incommon.sets.batches import Batch, IdColumn
from incommon.sets.collection import SetCollection
from incommon.validation.rows import RowChecks, make_unmeasured_result

BATCH_LINKS = 1 << 21
MAX_PROBES = 200
LINK_COLUMNS = (Column("owner", ColumnKind.OWNER), Column("item", ColumnKind.ITEM))


class LinkChecks[OptionsT: JobOptions](RowChecks[OptionsT], ABC):
    """Loads the links by the scripts `create_tables`, `add_links` and `aggregate_links`."""

    @abstractmethod
    def check_probes(self) -> Iterator[CheckResult]:
        """Compare the rows of up to MAX_PROBES sampled ids with a brute force in SQL."""

    @cached_property
    def has_all_sets(self) -> bool:
        if self.manifest.counters["links"] > self.parts.limits.max_loaded_links:
            return False
        self.run_query("create_tables")
        for sets in read_staged_partitions(self.sets):
            for start, end in split_ranges(sets.item_codes.offsets, BATCH_LINKS):
                self.insert_sets(sets, start, end)
        self.run_query("aggregate_links")
        return True

    def insert_sets(self, sets: SetCollection, start: int, end: int) -> None:
        """Insert the links of the owners from `start` to `end`."""
        offsets, item_codes = sets.item_codes
        owner_codes = np.repeat(np.arange(start, end, dtype=np.int32), sets.sizes[start:end])
        items = IdColumn(sets.items, item_codes[offsets[start] : offsets[end]])
        batch = Batch.from_columns(IdColumn(sets.owners, owner_codes), items, rows=len(owner_codes))
        self.insert_batch("add_links", LINK_COLUMNS, batch)

    def insert_batch(self, script: str, columns: Columns, batch: Batch) -> None:
        """Run `script`, which reads `batch` as the table of that name."""
        table = ArrowWriter(columns).build_table([lambda: batch], Counter())
        self.database.connection.register("batch", table)
        self.run_query(script)

    def check_completeness(self) -> Iterator[CheckResult]:
        if self.has_all_sets:
            yield from self.check_probes()
        else:
            max_links = self.parts.limits.max_loaded_links
            reason = f"the input has over {max_links:,} links, so no row was compared with it"
            yield make_unmeasured_result("recall", reason)
