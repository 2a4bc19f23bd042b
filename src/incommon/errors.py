"""The errors that incommon reports in one message."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class IncommonError(Exception):
    """The base class of all errors that incommon reports without a traceback."""


class RetryableError(IncommonError):
    """The cause may be transient, so Airflow retries the task."""


class Refusal(IncommonError):
    """The input, the settings or the output are invalid, so a retry would fail too."""


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Convert MemoryError, which often has no message, to a RetryableError with advice."""
    try:
        yield
    except MemoryError:
        raise RetryableError(
            "this machine ran out of memory. Free some, filter the input, or run the DAG on Hadoop"
        ) from None


def join_truncated(texts: Sequence[str], max_count: int) -> str:
    """Join the first `max_count` of `texts` with commas, followed by `...` if there are more."""
    return ", ".join([*texts[:max_count], *["..."] * (len(texts) > max_count)])
