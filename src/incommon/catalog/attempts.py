"""The state of each run until it has published, which explains a day without results."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from typing import Literal

from incommon.catalog.job_run import JobRun
from incommon.catalog.paths import get_attempts_directory
from incommon.errors import IncommonError, Refusal
from incommon.records import Record, encode_record
from incommon.storage.contract import Storage

logger = logging.getLogger(__name__)

# A cause may quote an input line, which can be megabytes long.
MAX_CAUSE_LENGTH = 4000

# `late`: the input missed its deadline. `refused` is a permanent error, `failed` a retryable one.
AttemptState = Literal["waiting", "running", "late", "refused", "failed"]


class Attempt(Record, frozen=True):
    """The last reported state of one run of one job. `at` is in seconds since the epoch."""

    run_id: str
    task: str
    state: AttemptState
    cause: str
    at: float


def record_attempts(
    runs: Iterable[JobRun], task: str, state: AttemptState, cause: str = ""
) -> None:
    """Save the state of `runs`. It is only diagnostic, so a failure to write it is not an error."""
    for run in runs:
        attempt = Attempt(run.run_id, task, state, cause[:MAX_CAUSE_LENGTH], time.time())
        try:
            run.storage.write(_get_attempt_path(run), [encode_record(attempt)])
        except (IncommonError, OSError) as error:
            logger.warning("Could not record this attempt: %s", error)


@contextmanager
def track_attempts(runs: Sequence[JobRun], task: str) -> Iterator[None]:
    """Record the start of `task`, which is the only trace of a killed one, and any error."""
    record_attempts(runs, task, "running")
    try:
        yield
    except (Refusal, PermissionError) as error:
        record_attempts(runs, task, "refused", str(error))
        raise
    except BaseException as error:
        record_attempts(runs, task, "failed", str(error) or type(error).__name__)
        raise


def delete_attempt(run: JobRun) -> None:
    """Call this once `run` has published, because its manifest then describes it."""
    run.storage.delete(_get_attempt_path(run))


def delete_attempts_before(storage: Storage, job: str, first_retained_day: date) -> None:
    for entry in storage.list(get_attempts_directory(job)):
        if entry.name[:8].isdigit() and entry.name[:8] < f"{first_retained_day:%Y%m%d}":
            storage.delete(entry.path)


def _get_attempt_path(run: JobRun) -> str:
    return f"{get_attempts_directory(run.job_name)}/{run.key}"
