"""Filters a job's input and plans the job. Commands, Python calls and both engines share it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from incommon.algorithms.base import Algorithm, Computation
from incommon.algorithms.plan import Plan
from incommon.config.inputs import InputOptions
from incommon.config.jobs import InlineIds, JobOptions
from incommon.config.option_style import format_option_name, format_options
from incommon.errors import Refusal
from incommon.formats.id_lists import IdList, read_id_list
from incommon.jit.arrays import StringArray
from incommon.sets.collection import SetCollection, merge_sets
from incommon.sets.filters import (
    apply_filters,
    find_frequent_items,
    find_present_ids,
    remove_owners,
)

if TYPE_CHECKING:
    from incommon.algorithms.base import RecallSample
    from incommon.algorithms.cost import CostEstimate, KmvSketch
    from incommon.catalog.input_profile import InputProfile
    from incommon.formats.set_files import FileIndex

# At these counts the local engine needs about 20 GB of memory.
LOCAL_LIMITS = {"owners": 30_000_000, "items": 100_000_000, "links": 1_000_000_000}


@dataclass(frozen=True)
class PartitionStatistics:
    """A mergeable summary of one or more partitions of the owners.

    `file_indexes` has the index entry of each partition's file, by partition id. `matched_ids` has
    a pair (name of an id list, id) for each id that the list may denote and the input contains.
    """

    counters: Counter[str] = field(default_factory=Counter)
    partition_count: int = 0
    file_indexes: dict[int, FileIndex] = field(default_factory=dict)
    matched_ids: frozenset[tuple[str, str]] = frozenset()
    cost: CostEstimate[Any] | None = None
    recall_sample: RecallSample | None = None
    item_sketch: KmvSketch | None = None
    profile: InputProfile | None = None

    def merge(self, other: PartitionStatistics) -> PartitionStatistics:
        counters = self.counters.copy()
        counters.update(other.counters)  # `+` would drop the counters that are 0
        summaries = {}
        for name in ("cost", "recall_sample", "item_sketch", "profile"):
            left, right = getattr(self, name), getattr(other, name)
            summaries[name] = left.merge(right) if left and right else left or right
        return PartitionStatistics(
            counters,
            self.partition_count + other.partition_count,
            self.file_indexes | other.file_indexes,
            self.matched_ids | other.matched_ids,
            **summaries,
        )

    def add_counters(self, **counts: int) -> PartitionStatistics:
        return self.merge(PartitionStatistics(Counter(counts)))

    def add_matched_ids(self, list_name: str, ids: Iterable[str]) -> PartitionStatistics:
        return replace(self, matched_ids=self.matched_ids.union((list_name, id) for id in ids))

    def get_matched_ids(self, list_name: str) -> set[str]:
        return {id for name, id in self.matched_ids if name == list_name}


@dataclass(frozen=True)
class JobPlanner[OptionsT: JobOptions]:
    """Filters and summarizes each partition, and makes the plan from the merged statistics.

    With `refuses_item_removal`, an id in `ignore_owners` that is also an item is refused. Commands
    set it if `items_are_owners` is only a default, which says nothing about an arbitrary file.
    """

    computation: Computation[OptionsT]
    options: OptionsT
    items_are_owners: bool
    id_lists: Mapping[str, IdList]
    refuses_item_removal: bool = False
    frequent_items: StringArray | None = None

    @classmethod
    def from_options(
        cls, computation: Computation[OptionsT], options: OptionsT, items_are_owners: bool
    ) -> Self:
        """Read the id lists that `options` name."""
        id_lists = {
            "ignore_owners": read_id_list(options.ignore_owners),
            "ignore_items": read_id_list(options.ignore_items, allow_separators=True),
        }
        return cls(computation, options, items_are_owners, id_lists)

    @classmethod
    def for_command(
        cls,
        algorithm: Algorithm[OptionsT],
        options: OptionsT,
        input_options: InputOptions,
        computation: Computation[OptionsT] | None = None,
    ) -> Self:
        """For files that belong to no declared input. `computation` replaces the algorithm's."""
        is_assumed = input_options.items_are_owners is None and algorithm.of == "items"
        items_are_owners = is_assumed or bool(input_options.items_are_owners)
        computation = computation or algorithm.load_computation()
        planner = cls.from_options(computation, options, items_are_owners)
        return replace(planner, refuses_item_removal=is_assumed)

    @property
    def ignored_owners(self) -> list[str]:
        return self.id_lists["ignore_owners"].ids

    def with_frequent_items(self, read_partitions: Callable[[], Iterable[SetCollection]]) -> Self:
        """Return a planner that also removes the items over `max_item_share`, if that is set."""

        def read_without_ignored_owners() -> Iterator[SetCollection]:
            for sets in read_partitions():
                yield remove_owners(sets, self.ignored_owners, self.items_are_owners)[0]

        if not (max_share := self.options.max_item_share):
            return self
        items = find_frequent_items(read_without_ignored_owners, max_share)
        return replace(self, frequent_items=items)

    def get_item_counters(self) -> dict[str, int]:
        """Return the counters that describe the whole input, and do not add up over partitions."""
        return {} if self.frequent_items is None else {"frequent_items": self.frequent_items.size}

    def filter_partition(self, sets: SetCollection) -> tuple[SetCollection, PartitionStatistics]:
        """Apply the id lists and the size filters. `max_item_share` needs `with_frequent_items`."""
        assert self.frequent_items is not None or not self.options.max_item_share
        if self.refuses_item_removal:
            _validate_owners_are_not_items(self.ignored_owners, sets)
        columns = [("ignore_owners", sets.owners), ("ignore_items", sets.items)]
        if self.items_are_owners:
            columns.append(("ignore_owners", sets.items))
        matched_ids = frozenset(
            (name, id)
            for name, column in columns
            for ids in (self.id_lists[name].ids, self.id_lists[name].get_alternative_ids())
            for id in find_present_ids(ids, column)
        )
        sets, input_counters = remove_owners(sets, self.ignored_owners, self.items_are_owners)
        ignored_items = self.id_lists["ignore_items"].ids
        sets, counters = apply_filters(sets, self.options, ignored_items, self.frequent_items)
        counters.update(input_counters)
        return sets, PartitionStatistics(counters, 1, matched_ids=matched_ids)

    def process_partition(self, sets: SetCollection) -> tuple[SetCollection, PartitionStatistics]:
        """Filter one partition, and estimate the job's cost on it."""
        sets, statistics = self.filter_partition(sets)
        return sets, replace(statistics, cost=self.computation.estimate_cost(sets, self.options))

    def validate_id_lists(self, statistics: PartitionStatistics) -> None:
        """Refuse an ambiguous entry. Only the statistics of the whole input can show one."""
        for name, id_list in self.id_lists.items():
            id_list.validate_matches(statistics.get_matched_ids(name))

    def describe_matches(self, statistics: PartitionStatistics) -> dict[str, str]:
        """Return, for each id list that is set, a message with its number of matched entries."""
        messages = {}
        for name, id_list in self.id_lists.items():
            if getattr(self.options, name) is not None:
                match_count = len(statistics.get_matched_ids(name).intersection(id_list.ids))
                summary = f"{match_count:,} of {len(id_list.ids):,} entries matched"
                messages[name] = f"{format_option_name(name)}: {summary}"
        return messages

    def make_plan(self, statistics: PartitionStatistics, names: Sequence[str]) -> Plan[OptionsT]:
        """Return the plan, whose `options` are those that run. Refuse a job that is over a limit.

        `names` are the input's files. They are empty for an input that was validated and filtered
        by an earlier run, which may therefore have no links.
        """
        self.validate_id_lists(statistics)
        if names:
            validate_has_links(statistics.counters, names)
        assert statistics.cost, "every input has a partition"
        return statistics.cost.make_plan(statistics.partition_count)


def _validate_owners_are_not_items(ignored_owners: Sequence[str], sets: SetCollection) -> None:
    if conflicts := find_present_ids(ignored_owners, sets.items):
        raise Refusal(
            f"{format_option_name('ignore_owners')} lists an id that is also an item: "
            f"{abbreviate_list(list(map(repr, conflicts)))}"
            f"\n  {format_options(items_are_owners=True)} removes the item too, because owners "
            f"and items share ids\n  {format_options(items_are_owners=False)} keeps the item, "
            "because owner 3 and item 3 are unrelated"
        )


def read_ids(source: str | InlineIds | None) -> list[str]:
    """Return the distinct ids of a list of owners, in the list's order."""
    return read_id_list(source).ids


def validate_has_links(counters: Mapping[str, int], names: Sequence[str]) -> None:
    if (owner_count := counters["log_owners"]) and not counters["log_links"]:
        raise Refusal(f"{abbreviate_list(names)}: the log has {owner_count:,} owners, but no links")


def abbreviate_list(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def merge_in_memory(partial_sets: Iterable[SetCollection]) -> SetCollection:
    """Merge all owners into one partition. Stop reading soon after they exceed `LOCAL_LIMITS`."""
    return merge_sets(partial_sets, validate_local_limits)


def validate_local_limits(owners: int = 0, items: int = 0, links: int = 0) -> None:
    for (name, limit), count in zip(LOCAL_LIMITS.items(), (owners, items, links), strict=True):
        if count > limit:
            raise Refusal(
                f"the input has more than {limit:,} {name}, the limit on one machine: "
                "set root to an HDFS URL and run the DAG on Hadoop"
            )
