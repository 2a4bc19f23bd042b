"""A minimal algorithm: the number of items of each owner that has at least `min_set_size`."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from incommon.algorithms.answers.lookup import Lookup
from incommon.algorithms.base import Algorithm, Computation, MapReduce
from incommon.algorithms.plan import Plan
from incommon.config.columns import Column, ColumnKind
from incommon.config.jobs import JobOptions
from incommon.config.options import IntRange, declare_setting
from incommon.jit.arrays import nonzero_indices
from incommon.sets.batches import Batch, IdColumn
from incommon.sets.collection import SetCollection, merge_sets
from incommon.validation.rows import RowChecks


class SizeOptions(JobOptions):
    min_set_size: int = declare_setting(1, IntRange(1), "Omit owners with fewer items.")


@dataclass(frozen=True)
class SizeCost:
    options: SizeOptions
    owner_count: int

    def merge(self, other):
        return replace(self, owner_count=self.owner_count + other.owner_count)

    def make_plan(self, file_count):
        return Plan(self.options, self.owner_count, file_count, self.owner_count)


class SizeComputation(Computation):
    def estimate_cost(self, sets, options):
        return SizeCost(options, len(sets))

    def make_batches(self, sets, plan):
        owners = nonzero_indices(sets.sizes >= plan.options.min_set_size)
        columns = IdColumn(sets.owners, owners), sets.sizes[owners]
        return [partial(Batch.from_columns, *columns, rows=len(owners))]


class SizeMapReduce(MapReduce):
    def map_sets(self, sets):
        return enumerate(part.to_arrays() for part in sets.split_by_partition(self.partition_count))

    def reduce_to_rows(self, partition, blocks):
        sets = merge_sets(map(SetCollection.from_arrays, blocks))
        return SizeComputation().make_batches(sets, self.plan)


class SizeChecks(RowChecks):
    sql_directory = Path(__file__).with_name("sql")


class SizeLookup(Lookup):
    def describe_id(self, id, limit):
        for _, size in self.read_rows(id):
            return self.make_answer("size", id, f"Its set has {size} elements.")
        return None

    def explain_pair(self, id, other, overlap):
        return False, "This job pairs no owners."

    def describe_settings(self, settings):
        return f"at least {settings['min_set_size']} items"

    def get_highlight_labels(self):
        return "Sizes", "size"


ALGORITHM = Algorithm(
    name="set_sizes",
    options_type=SizeOptions,
    columns=(
        Column("owner", ColumnKind.OWNER, in_key=True, template="{owner}"),
        Column("size", ColumnKind.COUNT),
    ),
    step_count=1,
    records_per_reducer=10_000_000,
    load_computation=SizeComputation,
    load_map_reduce=lambda: SizeMapReduce,
    load_checks=lambda: SizeChecks,
    load_lookup=lambda: SizeLookup,
)
