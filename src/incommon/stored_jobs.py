"""Reconciles the configured jobs and inputs with those that have data under a root."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from incommon.catalog import paths
from incommon.catalog.manifest import RENAMING_ADVICE, StoredDeclaration, try_load_manifest
from incommon.catalog.snapshots import list_stored_inputs
from incommon.catalog.versions import list_job_directories, list_live_outputs
from incommon.config.settings import JobConfig, Settings
from incommon.declarations import make_input, make_job
from incommon.errors import Refusal
from incommon.jobs import PREDEFINED_JOBS, JobDeclaration
from incommon.storage.contract import Storage


def add_stored_jobs(settings: Settings, root: Storage) -> Settings:
    """Return `settings` with the undeclared jobs and inputs that have data under `root`.

    Those are never enabled, but they can be read, rolled back and erased from, and their versions
    keep snapshots from expiring. A disabled job is replaced if its manifests contradict it.
    """
    for name in list_job_directories(root):
        if name in settings.jobs or not (stored := _find_declaration(root, name)):
            continue
        declaration = JobDeclaration(stored.algorithm, stored.input, stored.of)
        job = settings.all_jobs.get(name)
        if not job or declaration != JobDeclaration(job.algorithm, job.input.name, job.of):
            labels = {"owner_label": stored.owner_label, "item_label": stored.item_label}
            stored_input = make_input(stored.input).with_options(**labels)
            job = make_job(name, declaration, settings.all_inputs.get(stored.input, stored_input))
            settings = settings.with_job(job)
    inputs = {n: make_input(n) for n in list_stored_inputs(root) if n not in settings.all_inputs}
    return replace(settings, all_inputs={**settings.all_inputs, **inputs})


def validate_stored_jobs(jobs: Iterable[JobConfig], root: Storage) -> None:
    """Refuse a job whose name is in use under `root` for another algorithm or another input."""
    for job in jobs:
        if not (stored := _find_declaration(root, job.name, includes_unpublished=False)):
            continue
        stored.validate_algorithm(job, root)
        if stored.input != job.input.name:
            raise Refusal(
                f"job.{job}.input cannot be {job.input.name!r}: {root.get_url(job.name)} holds "
                f"results of the input {stored.input}. {RENAMING_ADVICE}"
            )


def _find_declaration(
    root: Storage, job: str, includes_unpublished: bool = True
) -> StoredDeclaration | None:
    """Return the declaration in the job's newest readable manifest."""

    def list_candidates() -> Iterator[str]:
        for directory in (paths.get_published_directory(job), paths.get_replaced_directory(job)):
            yield from (entry.path for entry in reversed(root.list(directory)))
        yield from list_live_outputs(root, job).values()  # An interrupted commit is in its lock.
        if includes_unpublished:
            for entry in reversed(root.list(paths.get_work_directory(job))):
                yield f"{entry.path}/{paths.OUTPUT_DIRECTORY}"

    with suppress(PermissionError):
        for directory in list_candidates():
            manifest = try_load_manifest(root, directory)
            if manifest and manifest.declaration:
                return manifest.declaration
            if manifest and (predefined := PREDEFINED_JOBS.get(job)):  # format 1 or 2
                input_config = make_input(predefined.input)
                return StoredDeclaration.from_job(make_job(job, predefined, input_config))
    return None
