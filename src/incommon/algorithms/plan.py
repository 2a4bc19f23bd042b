"""The values that all tasks of a job must agree on. Staging computes them; each task reads them."""

from typing import Any

import msgspec
from msgspec import field

from incommon.algorithms.base import Algorithm
from incommon.config.jobs import JobOptions
from incommon.records import Record, decode_record, encode_record

PLAN_FILE = "plan.json"
PREVIOUS_OUTPUT_DIRECTORY = "previous"  # beside the plan, in a later step's working directory
OUTPUT_PARTITIONS_PER_FILE = 8


class Plan[OptionsT: JobOptions](Record, frozen=True, forbid_unknown_fields=False):
    """The part of a plan that the engines use. An algorithm may add fields in a subclass.

    Attributes:
        options: The effective settings, with any automatic choice resolved.
        population: The number of owners that have items.
        file_count: The number of staged files.
        record_count: The work to distribute, in the unit of `Algorithm.records_per_reducer`.
        counters: Added to the manifest's counters, for the checks.
    """

    options: OptionsT
    population: int
    file_count: int = field(name="files")
    record_count: int = field(name="records")
    counters: dict[str, int] = field(default_factory=dict)

    @property
    def output_partition_count(self) -> int:
        """The owners of output partition p are in the staged file `p % file_count`."""
        return self.file_count * OUTPUT_PARTITIONS_PER_FILE

    def count_partitions(self, records_per_partition: int, reducer_count: int = 1) -> int:
        """Return the smallest multiple of `reducer_count` that respects `records_per_partition`."""
        per_reducer = -(-self.record_count // (records_per_partition * reducer_count))
        return reducer_count * max(per_reducer, 1)

    def validate_task_memory(self, task_memory_mb: int) -> None:
        """Refuse a job that has a task which cannot be split to fit in `task_memory_mb`."""

    def serialize(self) -> bytes:
        return encode_record(msgspec.structs.replace(self, options=self.options.to_json()))


def deserialize_plan(algorithm: Algorithm[Any], document: bytes) -> Plan[Any]:
    """Parse the result of `Plan.serialize` into the plan type of `algorithm`."""
    plan_type = algorithm.load_computation().plan_type or Plan
    stored_type = msgspec.defstruct("StoredPlan", [("options", dict)], bases=(plan_type,))
    fields = msgspec.structs.asdict(decode_record(stored_type, document, PLAN_FILE))
    return plan_type(**fields | {"options": algorithm.options_type(**fields["options"])})
