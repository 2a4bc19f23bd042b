"""Minimal outputs that are identified by a name, and fault injection for storages."""

import errno
import threading
from dataclasses import fields
from datetime import date

import pytest

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import CheckResult, InputFile, Manifest
from incommon.catalog.paths import get_backup_directory, get_live_directory, get_lock_directory
from incommon.catalog.versions import find_live_directory, list_versions
from incommon.jobs import Job
from incommon.pipeline.publish import publish_output
from incommon.storage.connect import open_storage

JOB = Job.SIMILAR_USERS
OTHER_JOB = Job.PICTURE_RELATIONS
DAY = date(2015, 8, 1)
OUTPUT_FILES = ["_SUCCESS", "_manifest.json", "part-00000"]

# For a test whose storage operations another default test already runs on HDFS.
hdfs_is_long = pytest.mark.parametrize(
    "root_settings",
    ["local", pytest.param("hdfs", marks=[pytest.mark.cluster, pytest.mark.long])],
    indirect=True,
)


def create_run(settings, name, day=DAY, job=JOB):
    return JobRun(settings, open_storage(settings.root, settings), job, day, name)


def create_checked_run(
    settings, name, day=DAY, checksum=None, options=None, statuses=None, job=JOB, **counters
):
    """Return a run that is ready to publish. Its `staged_at` is the code point of `name`."""
    run = create_run(settings, name, day, job)
    run.storage.write(f"{run.output_directory}/part-00000", [name.encode()])
    run.storage.write(f"{run.output_directory}/_SUCCESS", [])
    inputs = [InputFile("log", 1, checksum or name)]
    manifest = Manifest(job, str(day), name, "local", ord(name), options or {}, inputs)
    manifest.counters = {"owners": 5, "links": 9, "rows": 1} | counters
    statuses = ("passed", "flagged") if statuses is None else statuses
    manifest.checks = [
        CheckResult(name, status, "")
        for name, status in zip(("log", "shape"), statuses, strict=False)
    ]
    manifest.save(run.storage, run.output_directory)
    return run


def publish_runs(settings, names, day=DAY):
    for name in names:
        publish_output(create_checked_run(settings, name, day))


def publish_both_jobs(settings, name, users, pictures):
    """Publish one run of two jobs, whose inputs have the checksums `users` and `pictures`."""
    publish_output(create_checked_run(settings, name, checksum=users))
    publish_output(create_checked_run(settings, name, checksum=pictures, job=OTHER_JOB))


def read_output_name(storage, directory):
    """Return the output's name, and assert that it is complete and has no nested output."""
    if directory is None or not storage.stat(directory):
        return None
    assert [entry.name for entry in storage.list(directory)] == OUTPUT_FILES
    name = storage.read(f"{directory}/part-00000").decode()
    assert Manifest.load(storage, directory).run_id == name
    return name


def read_live_name(storage, day=DAY, job=JOB):
    return read_output_name(storage, find_live_directory(storage, job, day))


def read_version_names(storage, day=DAY, job=JOB):
    """Return the concatenated names of all versions, with the live one first."""
    return "".join(
        read_output_name(storage, version.directory) for version in list_versions(storage, job, day)
    )


def find_version_id(storage, name, job=JOB):
    return next(
        version.id
        for version in list_versions(storage, job, DAY)
        if version.manifest.run_id == name
    )


def read_live_and_backup_names(storage, day=DAY):
    """Also assert that the day's lock is free and empty."""
    assert [entry.name for entry in storage.list(get_lock_directory(JOB, day))] == ["free"]
    assert storage.list(f"{get_lock_directory(JOB, day)}/free") == []
    directories = get_live_directory(JOB, day), get_backup_directory(JOB, day)
    return tuple(read_output_name(storage, directory) for directory in directories)


def intercept_writes(storage, interceptor):
    """Return a copy of `storage` whose writes run as `interceptor(method_name, operation)`."""

    def make_override(name):
        def call_interceptor(self, *arguments):
            return interceptor(name, lambda: getattr(storage, name)(*arguments))

        return call_interceptor

    methods = {
        name: make_override(name) for name in ("write", "make_directory", "rename", "delete")
    }
    subclass = type("InterceptedStorage", (type(storage),), methods)
    return subclass(*(getattr(storage, field.name) for field in fields(storage)))


class SimulatedCrash(BaseException):
    """Simulates a killed process, which runs no `except Exception` handler."""


class FaultInjector:
    """Injects a crash `before` or `after` write `step_index`, or a `full disk` from it on."""

    def __init__(self, kind, step_index):
        self.kind, self.remaining_steps = kind, step_index
        self.lock = threading.Lock()

    @property
    def has_fired(self):
        return self.remaining_steps < 0

    def __call__(self, name, operation):
        with self.lock:
            self.remaining_steps -= 1
            if not self.has_fired or (self.kind == "full disk" and name == "delete"):
                return operation()
            if self.kind == "full disk":
                raise OSError(errno.ENOSPC, "No space left on device")
            if self.kind == "after" and self.remaining_steps == -1:
                operation()
            raise SimulatedCrash
