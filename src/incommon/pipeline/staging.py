"""Stages a day's input, in any format, as the `_sets`, plan and manifest of each job on it."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from incommon.algorithms.plan import PLAN_FILE
from incommon.catalog.job_run import JobRun
from incommon.catalog.keyed_ids import ErasedIds, KeyedIdSet
from incommon.catalog.manifest import Manifest, StoredDeclaration
from incommon.catalog.paths import (
    BAD_LINES_FILE,
    LISTING_FILE,
    POINTERS_FILE,
    REFUSAL_FILE,
    TRUE_PAIRS_FILE,
    UNFILTERED_DIRECTORY,
)
from incommon.catalog.snapshots import make_listing
from incommon.config.jobs import ID_LIST_SETTINGS
from incommon.config.option_style import use_option_style
from incommon.config.reading import ReadOptions
from incommon.engines.base import Engine, StagingResult
from incommon.engines.factory import create_engine
from incommon.engines.planner import JobPlanner, PartitionStatistics
from incommon.engines.sinks import JobInputSink, PartitionSink, SnapshotSink
from incommon.errors import Refusal, RetryableError
from incommon.pipeline.log_input import InputMetadata, parse_input
from incommon.pipeline.run_settings import find_overrides
from incommon.pipeline.window import Window, get_window_days, validate_files_unchanged
from incommon.pipeline.window_builder import WindowBuilder
from incommon.records import encode_record
from incommon.registry import get_algorithm
from incommon.storage.contract import ReadOnlyStorage

log = logging.getLogger(__name__)


def stage_window(runs: Sequence[JobRun], window: Window, engine: Engine | None = None) -> None:
    """Stage the day's own files or, with `window_days`, the union of the window's snapshots."""
    run = runs[0]
    engine = engine or create_engine(run)

    def stage_snapshots(sinks: list[PartitionSink]) -> tuple[InputMetadata, StagingResult]:
        source, metadata = WindowBuilder(run, window, engine).select_snapshots()
        return metadata, engine.stage_input(source, sinks)

    if get_window_days(run) > 1:
        _stage_jobs(runs, engine, stage_snapshots)
    else:
        stage_files(runs, window.inbox, [file.path for file in window.files[run.day]], engine)
        validate_files_unchanged(run, window, run.day, time.time())
    if (listing := make_listing(window.files[run.day])) and not run.is_rebuild:
        for each in runs:
            run.storage.write(f"{each.work_directory}/{LISTING_FILE}", [encode_record(listing)])


def stage_files(
    runs: Sequence[JobRun], inbox: ReadOnlyStorage, paths: list[str], engine: Engine | None = None
) -> None:
    """Stage `paths` as the day's whole input."""
    engine = engine or create_engine(runs[0])
    _stage_jobs(runs, engine, partial(parse_input, runs[0], engine, inbox, paths, runs[0].day))


def _stage_jobs(
    runs: Sequence[JobRun],
    engine: Engine,
    stage_input: Callable[[list[PartitionSink]], tuple[InputMetadata, StagingResult]],
) -> None:
    """Empty each run's work directory, and call `stage_input` once with the sinks of all runs.

    A refused job does not block the others: its first step raises the refusal.
    """
    staged_at, started, storage = time.time(), time.monotonic(), runs[0].storage
    erased_ids = ErasedIds(storage, runs[0].job.input.name)
    erased = erased_ids.load()
    for run in runs:
        storage.delete(run.work_directory)
    sinks = [create_job_sink(run, erased) for run in runs]
    metadata, result = stage_input(add_unfiltered_sinks(sinks))
    if erased_ids.get_count() != len(erased):
        for run in runs:
            storage.delete(run.work_directory)
        raise RetryableError("ids were erased while the input was staged")

    refusals = []
    for run, sink in zip(runs, sinks, strict=True):
        statistics = result.statistics[sink.directory]
        statistics = statistics.add_matched_ids("ignore_owners", metadata.omitted_ids)
        try:
            settings, counters = write_plan(run, sink.planner, statistics, metadata.urls)
        except Refusal as refusal:
            refusals.append(str(refusal))
            # After an ambiguous entry of an id list, the sets may hold an owner that it means.
            storage.delete(run.output_directory)
            storage.write(f"{run.work_directory}/{REFUSAL_FILE}", [str(refusal).encode()])
            continue
        if metadata.bad_lines:
            storage.write(f"{run.output_directory}/{BAD_LINES_FILE}", [metadata.bad_lines])
        if pointers := metadata.pointers:
            storage.write(f"{run.work_directory}/{POINTERS_FILE}", [encode_record(pointers)])
        for message in sink.planner.describe_matches(statistics).values():
            log.info("%s: %s", run.job, message)
        ignored_count = counters["ignored_owners"] + metadata.counters.get("ignored_owners", 0)
        counters |= metadata.counters | {"ignored_owners": ignored_count}
        # The manifest is written last: without it, the run counts as not staged.
        Manifest(
            job=run.job.name,
            day=run.day.isoformat(),
            run_id=run.run_id,
            engine=engine.name,
            staged_at=staged_at,
            settings=settings | _get_input_settings(run, metadata),
            inputs=metadata.inputs,
            counters={**counters, **engine.resource_counters},
            timings={"stage": round(time.monotonic() - started, 3)},
            applications=engine.applications,
            window=[reference.day for reference in metadata.snapshots],
            missing_days=metadata.missing_days,
            snapshots=metadata.snapshots,
            profile=metadata.profile if metadata.snapshots else statistics.profile,
            overrides=find_overrides(run),
            erased_count=len(erased),
            declaration=StoredDeclaration.from_job(run.job),
        ).save(storage, run.output_directory)
    if len(refusals) == len(runs):
        raise Refusal("\n".join(dict.fromkeys(refusals)))


def create_job_sink(run: JobRun, erased: KeyedIdSet) -> JobInputSink:
    job, items_are_owners = run.job, run.job.input.items_are_owners
    computation = get_algorithm(job).load_computation()
    planner = JobPlanner.from_options(computation, job.options, items_are_owners)
    return JobInputSink(run.output_directory, items_are_owners, erased, planner)


def add_unfiltered_sinks(sinks: list[JobInputSink]) -> list[PartitionSink]:
    """With `max_item_share`, also store the input before it, from which an erasure recounts."""
    all_sinks = list[PartitionSink](sinks)
    for sink in sinks:
        if sink.planner.options.max_item_share:
            directory = f"{sink.directory}/{UNFILTERED_DIRECTORY}"
            id_lists = (sink.planner.id_lists[name].ids for name in ID_LIST_SETTINGS)
            all_sinks.append(SnapshotSink(directory, sink.items_are_owners, sink.erased, *id_lists))
    return all_sinks


def write_plan(
    run: JobRun, planner: JobPlanner[Any], statistics: PartitionStatistics, urls: list[str]
) -> tuple[dict[str, Any], dict[str, int]]:
    """Write the plan and the true pairs. Return the job's settings and counters for the manifest.

    See `JobPlanner.make_plan` for `urls`, and for the refusals.
    """
    with use_option_style(run.job.option_style):
        plan = planner.make_plan(statistics, urls)
    run.storage.write(f"{run.work_directory}/{PLAN_FILE}", [plan.serialize()])
    statistics = statistics.add_counters(**plan.counters)
    if sample := statistics.recall_sample:
        true_pairs = sample.encode_true_pairs(plan)
        run.storage.write(f"{run.work_directory}/{TRUE_PAIRS_FILE}", true_pairs)
        statistics = statistics.add_counters(**sample.counters)
    settings = plan.options.to_json()
    for name, id_list in planner.id_lists.items():
        if settings[name]:
            content = json.dumps(sorted(id_list.ids)).encode()
            settings[f"{name}_sha256"] = hashlib.sha256(content).hexdigest()
    return settings, dict(statistics.counters)


def _get_input_settings(run: JobRun, metadata: InputMetadata) -> dict[str, Any]:
    input_config, options = run.job.input, run.job.input.read_options
    if metadata.read_options is not None:  # The snapshot may have been parsed by an earlier run.
        options = ReadOptions(**metadata.read_options, max_bad_lines=options.max_bad_lines)
    settings = options.to_json() | {"window_days": get_window_days(run)}
    if input_config.items_are_owners != input_config.defaults.items_are_owners:
        settings["items_are_owners"] = input_config.items_are_owners
    return settings
