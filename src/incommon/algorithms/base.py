"""The interface of an algorithm. The engines, the pipeline and the lookups know no more of one.

Every process imports each algorithm's `Algorithm`, so that object needs no third-party library.
Its `load_*` functions import the parts that do.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

from incommon.config.columns import Columns
from incommon.config.jobs import JobOptions
from incommon.config.settings import Side

if TYPE_CHECKING:
    from incommon.algorithms.answers.lookup import Lookup
    from incommon.algorithms.cost import CostEstimate
    from incommon.algorithms.plan import Plan
    from incommon.jit.arrays import ArrayBlock, ShuffleKey, SortedGroups
    from incommon.sets.batches import Batches
    from incommon.sets.collection import SetCollection
    from incommon.validation.rows import RowChecks


class RecallSample(Protocol):
    """Ground truth for the recall check: the true matches of some probe sets in some partitions."""

    @property
    def counters(self) -> dict[str, int]: ...

    def match_partition(self, sets: SetCollection) -> Self:
        """Return the matches of the same probes in another partition."""

    def merge(self, other: Self) -> Self:
        """Return the matches in the partitions of both."""

    def encode_true_pairs(self, plan: Plan[Any]) -> Iterator[bytes]:
        """Yield the lines of the file that the algorithm's checks read."""


class Computation[OptionsT: JobOptions, PlanT = Any](ABC):
    """Computes an algorithm's rows in one process, from filtered sets."""

    # The subclass of `Plan` that the cost estimate returns, if it adds fields.
    plan_type: ClassVar[type[Plan[Any]] | None] = None
    # Whether `prefilter_sets` is worth a step of its own on the local engine.
    has_prefilter: ClassVar[bool] = False

    @abstractmethod
    def estimate_cost(self, sets: SetCollection, options: OptionsT) -> CostEstimate[OptionsT]:
        """Summarize one partition of the owners. The merged summaries produce the `Plan`."""

    @abstractmethod
    def make_batches(self, sets: SetCollection, plan: PlanT) -> Batches:
        """Return the rows for `sets`, which are all owners or the result of `prefilter_sets`."""

    def prefilter_sets(self, sets: SetCollection, plan: PlanT) -> SetCollection:
        """Return the subset of `sets` that can affect the rows."""
        return sets

    def sample_recall(
        self, sets: SetCollection, options: OptionsT, partition_count: int
    ) -> RecallSample | None:
        """Draw the probes of the recall check from one of `partition_count` partitions."""
        return None

    def join_inputs(
        self, sets: SetCollection, others: SetCollection, options: OptionsT, shares_ids: bool
    ) -> tuple[OptionsT, Batches]:
        """Pair `sets` with `others`, and return the effective options and the rows.

        Required if `Algorithm.supports_against`. `shares_ids` is false if the paired ids are row or
        column numbers, so that equal ids in the two inputs are different entities.
        """
        raise NotImplementedError


@dataclass
class MapReduce[OptionsT: JobOptions, PlanT = Any](ABC):
    """One task of an algorithm's steps on Hadoop. Every step's mappers read the staged sets.

    Attributes:
        step_number: Counts from 1.
        partition_count: The number of partitions that `Algorithm.records_per_reducer` calls for.
        read_previous_blocks: Yields the blocks that the previous step wrote under some keys.
    """

    # Command-line options that together make the tasks call every kernel, for precompilation.
    kernel_variants: ClassVar[tuple[str, ...]] = ("",)

    plan: PlanT
    step_number: int
    reducer_count: int
    partition_count: int
    read_previous_blocks: Callable[[Collection[int]], Iterator[ArrayBlock]]

    @property
    def has_file_keys(self) -> bool:
        """Whether a block whose key is a staged file's index is read only by that file's mapper."""
        return False

    @abstractmethod
    def map_sets(self, sets: SetCollection) -> Iterator[tuple[ShuffleKey, ArrayBlock]]:
        """Yield (shuffle key, block) for the owners of one staged file."""

    def reduce_to_blocks(
        self, partition: int, groups: SortedGroups
    ) -> Iterator[tuple[int, ArrayBlock]]:
        """In every step but the last, yield (key, block) for `read_previous_blocks`."""
        raise NotImplementedError

    @abstractmethod
    def reduce_to_rows(self, partition: int, blocks: list[ArrayBlock]) -> Batches:
        """In the last step, return the rows of one partition."""


class RowRanking(NamedTuple):
    """Defines an output's highlights: the distinct ids with the greatest figure.

    With a `figure_column`, there are two `id_columns`, whose order does not matter. A list counts
    as its length, and a distance as 1 minus it. Without one, the figure is one id's row count.
    """

    id_columns: tuple[str, ...]
    figure_column: str | None = None
    is_distance: bool = False


@dataclass(frozen=True, kw_only=True)
class Algorithm[OptionsT: JobOptions]:
    """What an algorithm's package declares, and `registry.ALGORITHMS` lists.

    Attributes:
        name: The value of `algorithm` in a job's declaration.
        of: Whether the rows are about owners or items. It selects among variants of one `name`.
        step_count: The number of DAG tasks. On Hadoop, each is a streaming job.
        records_per_reducer: The share of `Plan.record_count` that fits in one reducer.
        counters: What the batches count besides rows.
        histogram: The counters that form the manifest's histogram.
        max_counters: The `counters` that merge across partitions by maximum, and not by sum.
        ranking: Defines the highlights, unless `summary` does.
        summary: A variant whose rows are those that `Batch.summary` carries.
        supports_against: Whether the computation implements `join_inputs`.
    """

    name: str
    of: Side = "owners"
    options_type: type[OptionsT]
    columns: Columns
    step_count: int
    records_per_reducer: int
    counters: tuple[str, ...] = ()
    histogram: tuple[str, ...] = ()
    max_counters: tuple[str, ...] = ()
    ranking: RowRanking | None = None
    summary: Algorithm[OptionsT] | None = None
    supports_against: bool = False
    load_computation: Callable[[], Computation[OptionsT]]
    load_map_reduce: Callable[[], type[MapReduce[OptionsT, Any]]]
    load_checks: Callable[[], type[RowChecks[OptionsT]]]
    load_lookup: Callable[[], type[Lookup]]
