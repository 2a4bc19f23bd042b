"""The interface between the pipeline and an engine."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from incommon.algorithms.plan import Plan
    from incommon.catalog.manifest import InputFile
    from incommon.engines.planner import PartitionStatistics
    from incommon.engines.sinks import PartitionSink
    from incommon.engines.sources import Source
    from incommon.formats.readers.report import ReadReport
    from incommon.sets.collection import SetCollection

type EngineName = Literal["local", "hadoop"]
# Receives a YARN application's id and tracking URL, as soon as they are known.
type ApplicationCallback = Callable[[str, str], None]


@dataclass(frozen=True)
class EngineTuning:
    """Sizes that affect an engine's speed and memory, but never the staged sets or the rows."""

    # The `estimated_size` of a staged file, all of which a mapper holds: about a million owners.
    partition_size: float = 50_000_000
    # The local engine holds all files at once anyway, and fewer files are quicker to write.
    local_partition_scale: float = 3
    # Overrides the setting `staging_job_mb`, which cannot express less than a megabyte.
    min_staging_job_bytes: int | None = None
    # A mapper parses this much in about the time that its container takes to start.
    max_split_bytes: int = 256 << 20
    # Hadoop holds several copies of a line in a small heap. It drops a longer line, which the
    # splits' sizes then show, so that the file is read again unsplit.
    max_split_line_bytes: int = 16 << 20
    # The owners of about this much input are sent to every reducer, for the recall probes.
    probe_sample_bytes: int = 8 << 20
    # On Hadoop, fewer distinct items than this are counted, and more are estimated within 1%.
    item_sketch_size: int = 1 << 18
    # With more staged files than this, a mapper downloads only the previous step's blocks for its
    # range of files. Smaller ranges multiply the files on HDFS: each reducer writes one per range.
    files_per_range: int = 16


DEFAULT_TUNING = EngineTuning()


@dataclass(frozen=True)
class StagingResult:
    """What `Engine.stage_input` read and wrote. Both dicts are keyed by a sink's `directory`.

    `cached_partitions` has the content of a snapshot that was written as a single partition by
    this process. `read_report` and `input_files` are set only if the source was `InboxFiles`.
    """

    statistics: dict[str, PartitionStatistics]
    cached_partitions: dict[str, SetCollection] = field(default_factory=dict)
    read_report: ReadReport | None = None
    input_files: list[InputFile] = field(default_factory=list)


class Engine(Protocol):
    """Does the work of one `JobRun`.

    `applications` maps each step that the engine has run on YARN to its last application id, and
    `resource_counters` has those steps' shuffle sizes and peak memory.
    """

    applications: dict[str, str]
    resource_counters: Counter[str]
    name: EngineName

    def stages_in_process(self, byte_count: int) -> bool:
        """Return whether this process would read an input of `byte_count` bytes itself."""

    def stage_input(self, source: Source, sinks: Sequence[PartitionSink]) -> StagingResult:
        """Read `source` once, merge each owner's sets, and write the `_sets` of every sink."""

    def run_step(self, step: str, plan: Plan[Any]) -> dict[str, int]:
        """Run `step` of the job on its staged input, and return the step's counters."""
