"""The Hadoop engine: stages a large input, and runs each step, as a streaming job on YARN."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from incommon.algorithms.plan import Plan
from incommon.catalog.job_run import JobRun
from incommon.engines.base import ApplicationCallback, EngineName, EngineTuning, StagingResult
from incommon.engines.hadoop.staging.launcher import STAGE_STEP, StagingLauncher
from incommon.engines.hadoop.step_job import (
    COUNTER_GROUP,
    PARTS_DIRECTORY,
    PREVIOUS_RANGES_PROPERTY,
    RANGES_DIRECTORY,
    StreamingJob,
    make_step_job,
)
from incommon.engines.hadoop.streaming import CounterGroups, run_streaming_job
from incommon.engines.side_outputs import SIDE_OUTPUT_DIRECTORY, merge_side_outputs
from incommon.engines.sinks import PartitionSink
from incommon.engines.sources import InboxFiles, Source, StoredSets, is_text_format
from incommon.engines.stager import Stager
from incommon.formats.results import format_part_name
from incommon.formats.staged_sets import COMPRESSION_RATIO, StagedSets
from incommon.formats.writers.files import make_part_writer
from incommon.registry import get_algorithm

FRAMEWORK_COUNTER_GROUP = "Map-Reduce Framework"


class HadoopEngine(Stager):
    """`job_runner` has the signature of `run_streaming_job`."""

    name: EngineName = "hadoop"

    def __init__(
        self,
        run: JobRun,
        on_application: ApplicationCallback,
        tuning: EngineTuning,
        job_runner: Callable[..., CounterGroups] = run_streaming_job,
    ) -> None:
        partition_size = tuning.partition_size * run.settings.task_scale
        super().__init__(run.storage, run.work_directory, partition_size, has_local_limits=False)
        self.run, self.tuning = run, tuning
        self._on_application, self._job_runner = on_application, job_runner

    def stages_in_process(self, byte_count: int) -> bool:
        min_bytes = self.tuning.min_staging_job_bytes or self.run.settings.staging_job_mb << 20
        return byte_count < min_bytes

    def run_pass(self, source: Source, sinks: Sequence[PartitionSink]) -> StagingResult:
        run_job = partial(self._run_job, STAGE_STEP)
        launcher = StagingLauncher(self.run, sinks, self.partition_size, self.tuning, run_job)
        match source:
            case InboxFiles() if not self.stages_in_process(sum(source.sizes.values())):
                return launcher.stage_input(source)
            case StoredSets():
                byte_count = COMPRESSION_RATIO * sum(source.read_sizes().values())
                has_text = any(map(is_text_format, source.members))  # which no mapper can read
                if not has_text and not self.stages_in_process(byte_count):
                    return launcher.stage_input(source)
        return super().run_pass(source, sinks)

    def run_step(self, step: str, plan: Plan[Any]) -> dict[str, int]:
        plan.validate_task_memory(self.run.settings.task_memory_mb)
        job = self._make_job(step, plan)
        self.storage.delete(self._get_ranges_directory(step))
        counters = Counter(self._run_job(step, job))
        if step == self.run.job.step_names[-1]:
            return self._commit_rows(job, plan, counters)
        if (range_count := self._count_ranges(plan)) > 1:
            for index in range(range_count):
                self.storage.make_directory(f"{job.output}/{RANGES_DIRECTORY}/{index}")
            # Every node fetches whatever stays in `job.output`.
            self.storage.rename(
                f"{job.output}/{RANGES_DIRECTORY}", self._get_ranges_directory(step)
            )
        return dict(counters)

    def _count_ranges(self, plan: Plan[Any]) -> int:
        return -(-plan.file_count // self.tuning.files_per_range)

    def _get_ranges_directory(self, step: str) -> str:
        return f"{self.work_directory}/{step}{RANGES_DIRECTORY}"

    def _make_job(self, step: str, plan: Plan[Any]) -> StreamingJob:
        run, storage, step_names = self.run, self.storage, self.run.job.step_names
        sizes, algorithm = StagedSets(storage, run.output_directory).sizes, get_algorithm(run.job)
        job = make_step_job(
            algorithm, plan, step_names, step, run.work_directory, run.settings.reducers
        )
        arguments = ["--upload-output", "--part-format", run.settings.output_format]
        arguments += ["--column-names", *(column.name for column in run.job.columns)]
        jobconf = dict(job.jobconf)
        if self._count_ranges(plan) > 1:
            arguments += ["--files-per-range", str(self.tuning.files_per_range)]
            if index := step_names.index(step):
                directory = self._get_ranges_directory(step_names[index - 1])
                jobconf[PREVIOUS_RANGES_PROPERTY] = storage.get_url(directory)
        return replace(
            job,
            name=f"incommon {run.job}.{step} {run.day}",
            inputs=list(map(storage.get_url, sizes)),
            input_bytes=COMPRESSION_RATIO * sum(sizes.values()),
            arguments=job.arguments + arguments,
            jobconf=jobconf,
        )

    def _commit_rows(
        self, job: StreamingJob, plan: Plan[Any], counters: Counter[str]
    ) -> dict[str, int]:
        """Move the parts beside `_sets`, because Hadoop writes only to a new directory."""
        run, storage, output = self.run, self.storage, self.run.output_directory
        output_format = run.settings.output_format
        paths = {info.name: info.path for info in storage.list(f"{job.output}/{PARTS_DIRECTORY}")}
        for name in (format_part_name(index, output_format) for index in range(job.reducer_count)):
            if name in paths:
                storage.rename(paths[name], f"{output}/{name}")
            else:  # A reducer without input cannot report counters, so it writes no file.
                writer = make_part_writer(run.job.columns, output_format, plan.options)
                storage.write(f"{output}/{name}", writer.encode_chunks((), counters))
        counters["parts"] = job.reducer_count
        side_directory = f"{job.output}/{SIDE_OUTPUT_DIRECTORY}"
        return merge_side_outputs(get_algorithm(run.job), storage, side_directory, output, counters)

    def _run_job(self, step: str, job: StreamingJob) -> dict[str, int]:
        """Run `job`, record its application and resource use, and return its tasks' counters."""

        def record_application(application_id: str, url: str) -> None:
            self.applications[step] = application_id
            self._on_application(application_id, url)

        tag = f"incommon-{self.run.job}-{step}-{self.run.key}"
        groups = self._job_runner(job, self.run.settings, self.storage, tag, record_application)
        framework, totals = groups[FRAMEWORK_COUNTER_GROUP], self.resource_counters
        peaks = [framework[f"Peak {task} Physical memory (bytes)"] for task in ("Map", "Reduce")]
        # Staging may run several jobs: one for each day of a window, and for each pass.
        totals[f"{step}_shuffle_bytes"] += framework["Reduce shuffle bytes"]
        totals[f"{step}_peak_task_bytes"] = max(totals[f"{step}_peak_task_bytes"], *peaks)
        return groups.get(COUNTER_GROUP, {})
