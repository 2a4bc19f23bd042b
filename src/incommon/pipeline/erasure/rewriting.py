"""Computes a stored version or snapshot again, from its own `_sets` without the erased ids."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import replace
from datetime import date

from incommon.catalog.commit import lock_day
from incommon.catalog.job_run import JobRun
from incommon.catalog.keyed_ids import ErasedIds
from incommon.catalog.manifest import FORMAT_VERSION, LIMIT_SETTINGS, Manifest
from incommon.catalog.outputs import PublishedOutput
from incommon.catalog.paths import BAD_LINES_FILE, OMITTED_IDS_FILE
from incommon.catalog.snapshots import Snapshot, SnapshotStore
from incommon.catalog.versions import Version, find_unfiltered_directory, list_versions
from incommon.config.jobs import ID_LIST_SETTINGS
from incommon.config.settings import Settings
from incommon.engines.factory import create_engine
from incommon.engines.sinks import SnapshotSink
from incommon.engines.sources import StoredSets
from incommon.errors import Refusal, RetryableError
from incommon.formats.staged_sets import StagedSets
from incommon.pipeline.run_settings import apply_recorded_settings, get_recorded_settings
from incommon.pipeline.staging import add_unfiltered_sinks, create_job_sink, write_plan
from incommon.pipeline.steps import run_steps
from incommon.registry import get_algorithm
from incommon.storage.contract import Storage
from incommon.validation.runner import check_rows

CORRUPTION_ADVICE = "Delete {url}, and run the same command again"
# These describe the input as it was delivered, and cannot be computed from `_sets`.
INPUT_COUNTERS = ("log_owners", "log_links", "ignored_owners", "ignored_links", "empty_owners")
SIZE_FILTER_COUNTERS = ("small_owners", "large_owners")
INPUT_CHECKS = ("log", "overlap", "day", "window", "volume")


def rewrite_version(
    settings: Settings, storage: Storage, job_name: str, version: Version, ids: Collection[str]
) -> None:
    """Run the job's steps and checks again. The version keeps its id and its state."""
    job, original = settings.get_job(job_name), version.manifest
    assert original, "the eraser refuses a version without a manifest"
    # The version keeps its column names, although the configured labels may have changed.
    job = PublishedOutput.from_manifest(storage, job, version.directory, original).job
    # The id lists have been applied to the stored sets, and may have changed since.
    recorded = get_recorded_settings(job, original) | dict.fromkeys(ID_LIST_SETTINGS)
    if not (unfiltered_directory := find_unfiltered_directory(storage, version)):
        recorded["max_item_share"] = None  # Applying it twice would drop further items.
    else:  # A restored item may exceed a recorded limit, which the settings must be able to raise.
        configured, defaults = job.options.to_json(), type(job.options)().to_json()
        for name in LIMIT_SETTINGS & configured.keys():
            if configured[name] != defaults[name]:
                recorded[name] = configured[name]
    settings = apply_recorded_settings(settings, job, recorded)
    with _open_run(settings, storage, job_name, day := date.fromisoformat(original.day)) as run:
        _stage_version(run, unfiltered_directory or version.directory, original)
        run_steps(run)
        computed = Manifest.load(storage, run.output_directory)
        computed.checks = list(check_rows(run, computed, get_algorithm(job).load_checks()))
        if computed.failure_report:
            url = storage.get_url(version.directory)
            raise Refusal(f"the rewrite of {url} failed its checks:{computed.failure_report}")
        _merge_manifests(run, original, computed, ids).save(storage, run.output_directory)
        _copy_if_present(storage, BAD_LINES_FILE, version.directory, run.output_directory)
        # The steps take too long to hold the lock, so the version may have moved meanwhile.
        with lock_day(settings, storage, job_name, day) as locked_day:
            run.validate_no_erasure_since(computed)
            for current in list_versions(storage, job_name, day):
                if current.id == version.id:
                    locked_day.rewrite_version(current.directory, run.output_directory)


def rewrite_snapshot(
    settings: Settings, store: SnapshotStore, snapshot: Snapshot, ids: Collection[str]
) -> None:
    """The snapshot keeps its id, so that no output becomes stale."""
    storage, erased_ids = store.storage, ErasedIds(store.storage, store.input_name)
    if not settings.list_jobs_on(store.input_name):
        # An engine needs a job. This one has its work directory next to the snapshots.
        job = next(iter(settings.all_jobs.values()))
        input_config = settings.get_input(store.input_name)
        settings = settings.with_job(replace(job, name=store.directory, input=input_config))
    job_name = settings.list_jobs_on(store.input_name)[0].name
    with _open_run(settings, storage, job_name, snapshot.day) as run:
        sink = SnapshotSink(run.output_directory, snapshot.items_are_owners, erased_ids.load())
        source = StoredSets([store.get_sets(snapshot.id)], CORRUPTION_ADVICE)
        create_engine(run).stage_input(source, [sink])
        for name in (BAD_LINES_FILE, OMITTED_IDS_FILE):
            _copy_if_present(storage, name, store.get_directory(snapshot.id), run.output_directory)
        profile = snapshot.profile and snapshot.profile.remove_owners(ids, sink.items_are_owners)
        with store.lock(settings.lock_timeout):
            if erased_ids.get_count() != len(sink.erased):
                raise RetryableError("another erasure has started: run the same command again")
            if store.load(snapshot.id):
                store.rewrite(replace(snapshot, profile=profile), run.output_directory)


@contextmanager
def _open_run(settings: Settings, storage: Storage, job_name: str, day: date) -> Iterator[JobRun]:
    run = JobRun(settings, storage, job_name, day, f"erase__{secrets.token_hex(8)}")
    try:
        yield run
    finally:
        storage.delete(run.work_directory)


def _stage_version(run: JobRun, directory: str, original: Manifest) -> None:
    sink = create_job_sink(run, ErasedIds(run.storage, run.job.input.name).load())
    source = StoredSets([StagedSets(run.storage, directory)], CORRUPTION_ADVICE)
    result = (engine := create_engine(run)).stage_input(source, add_unfiltered_sinks([sink]))
    settings, counters = write_plan(run, sink.planner, result.statistics[sink.directory], [])
    Manifest(
        job=original.job,
        day=original.day,
        run_id=run.run_id,
        engine=engine.name,
        staged_at=original.staged_at,
        settings=settings,
        inputs=original.inputs,
        counters=counters,
        erased_count=len(sink.erased),
    ).save(run.storage, run.output_directory)


def _merge_manifests(
    run: JobRun, original: Manifest, computed: Manifest, ids: Collection[str]
) -> Manifest:
    """Describe the input and the run as `original` does, and the rows as `computed` does."""
    counters = original.counters | {
        name: value for name, value in computed.counters.items() if name not in INPUT_COUNTERS
    }
    # Unless the rewrite read the unfiltered sets, it saw only the owners that passed the filters.
    additive_names = () if run.job.options.max_item_share else SIZE_FILTER_COUNTERS
    for name in ("erased_owners", *additive_names):
        counters[name] = original.counters.get(name, 0) + computed.counters.get(name, 0)
    items_are_owners = run.job.input.items_are_owners
    return replace(
        original,
        counters=counters,
        similarity_histogram=computed.similarity_histogram,
        checks=[check for check in original.checks if check.name in INPUT_CHECKS] + computed.checks,
        recall=computed.recall,
        profile=original.profile and original.profile.remove_owners(ids, items_are_owners),
        erased_count=computed.erased_count,
        format_version=FORMAT_VERSION,
    )


def _copy_if_present(storage: Storage, name: str, source: str, target: str) -> None:
    if storage.stat(f"{source}/{name}"):
        storage.write(f"{target}/{name}", [storage.read(f"{source}/{name}")])
