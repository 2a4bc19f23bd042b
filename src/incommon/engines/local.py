"""The local engine: stages and runs a job in this process, on all cores."""

import io
from collections import Counter
from typing import Any

from incommon.algorithms.plan import Plan
from incommon.catalog.job_run import JobRun
from incommon.engines.base import EngineName, EngineTuning
from incommon.engines.side_outputs import REPORT_COUNTER, SideOutputWriter, merge_side_outputs
from incommon.engines.stager import Stager
from incommon.formats.blocks import read_arrays, write_arrays
from incommon.formats.packed_sets import read_staged_sets
from incommon.formats.results import format_part_name
from incommon.formats.staged_sets import StagedSets
from incommon.formats.writers.files import make_part_writer
from incommon.registry import get_algorithm
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection


class LocalEngine(Stager):
    name: EngineName = "local"

    def __init__(self, run: JobRun, tuning: EngineTuning) -> None:
        partition_size = tuning.partition_size * tuning.local_partition_scale
        super().__init__(run.storage, run.work_directory, partition_size, has_local_limits=True)
        self.run, self.algorithm = run, get_algorithm(run.job)

    def run_step(self, step: str, plan: Plan[Any]) -> dict[str, int]:
        """The last step computes the rows, and the first may prefilter. Others do nothing."""
        computation, step_names = self.algorithm.load_computation(), self.run.job.step_names
        staged = StagedSets(self.storage, self.run.output_directory)
        candidates_path = f"{self.work_directory}/candidates"
        has_prefilter_step = computation.has_prefilter and len(step_names) > 1
        if step == step_names[-1]:
            if has_prefilter_step:
                with self.storage.open(candidates_path) as stream:
                    sets = SetCollection.from_arrays(read_arrays(stream))
            else:
                sets = read_staged_sets(staged)
            return self._write_rows(step, computation.make_batches(sets, plan), plan)
        if step == step_names[0] and has_prefilter_step:
            sets, buffer = computation.prefilter_sets(read_staged_sets(staged), plan), io.BytesIO()
            write_arrays(buffer, sets.to_arrays())
            self.storage.write(candidates_path, [buffer.getbuffer()])
            return {"candidates": len(sets)}
        return {}

    def _write_rows(self, step: str, batches: Batches, plan: Plan[Any]) -> dict[str, int]:
        storage, output = self.storage, self.run.output_directory
        side_directory = f"{self.work_directory}/{step}"
        counters = Counter({"parts": 1, REPORT_COUNTER: 1})
        side_outputs = SideOutputWriter(self.algorithm, 0, storage, side_directory)
        output_format = self.run.settings.output_format
        writer = make_part_writer(self.run.job.columns, output_format, plan.options)
        chunks = writer.encode_chunks(side_outputs.observe_batches(batches), counters)
        storage.write(f"{output}/{format_part_name(0, output_format)}", chunks)
        side_outputs.write_report()
        return merge_side_outputs(self.algorithm, storage, side_directory, output, counters)
