"""Read access to one stored version of a job's output, and to its highlights."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Self

from msgspec import field

from incommon.catalog.manifest import Manifest, try_load_manifest
from incommon.catalog.paths import HIGHLIGHTS_FILE
from incommon.catalog.versions import find_live_directory, list_live_outputs
from incommon.config.settings import JobConfig
from incommon.errors import Refusal, RetryableError
from incommon.formats.results import StoredRows
from incommon.formats.staged_sets import StagedSets
from incommon.formats.summaries import SUMMARY_FILE
from incommon.records import Record, read_record
from incommon.storage.contract import Storage

READER_THREADS = 8


class NotFoundError(Refusal):
    """The request is valid, but the day or the id does not exist."""


@dataclass(frozen=True)
class PublishedOutput:
    storage: Storage
    job: JobConfig
    directory: str
    manifest: Manifest

    @classmethod
    def from_manifest(
        cls, storage: Storage, job: JobConfig, directory: str, manifest: Manifest
    ) -> Self:
        """Describe the job's input as `manifest` records it, whatever the configuration says."""
        config, default = job.input, job.input.defaults.items_are_owners
        options = {"items_are_owners": manifest.settings.get("items_are_owners", default)}
        if stored := manifest.declaration:
            stored.validate_algorithm(job, storage)
            config = replace(config, name=stored.input)
            options |= {"owner_label": stored.owner_label, "item_label": stored.item_label}
        return cls(storage, replace(job, input=config.with_options(**options)), directory, manifest)

    @property
    def url(self) -> str:
        return self.storage.get_url(self.directory)

    @cached_property
    def sets(self) -> StagedSets:
        return StagedSets(self.storage, self.directory)

    @cached_property
    def rows(self) -> StoredRows:
        part_count, output_format = self.manifest.counters["parts"], self.manifest.output_format
        return StoredRows(self.storage, self.directory, self.job.columns, part_count, output_format)

    @cached_property
    def has_summary(self) -> bool:
        """False for an algorithm without a summary, and for an output in format 2."""
        return bool(self.storage.stat(f"{self.directory}/{SUMMARY_FILE}"))

    def get_items(self, owner: str) -> set[str] | None:
        """Return None for an unknown `owner`, and an empty set if a filter dropped it."""
        items = self.sets.get_items(owner)
        return None if items is None else set(items)

    def read_sets(self, owners: Sequence[str]) -> list[set[str]]:
        """Return the items of each of `owners`. The reads overlap, which matters on HDFS."""
        if not owners:
            return []
        first = self.get_items(owners[0])  # This loads the index that the threads share.
        with ThreadPoolExecutor(READER_THREADS) as pool:
            return [items or set() for items in (first, *pool.map(self.get_items, owners[1:]))]

    def find_owners(self, item: str) -> set[str] | None:
        """Return the owners of `item`, from one pass over the sets, or None if it is unknown.

        With `items_are_owners`, an owner that no set contains is known, and has no owners.
        """
        if owners := {owner for owner, _ in self.sets.find_owners(item)}:
            return owners
        is_known = self.job.input.items_are_owners and self.get_items(item) is not None
        return owners if is_known else None


@contextmanager
def open_version(storage: Storage, job: JobConfig, directory: str) -> Iterator[PublishedOutput]:
    """Readers take no lock, so raise RetryableError on exit if `directory` has been replaced."""
    manifest = Manifest.load(storage, directory)
    output = PublishedOutput.from_manifest(storage, job, directory, manifest)
    try:
        yield output
    except (ValueError, TypeError) as error:
        raise Refusal(f"{output.url} is corrupt: {error}") from None
    except KeyError as error:
        raise Refusal(f"{output.url} is corrupt: its manifest lacks {error}") from None
    finally:
        if try_load_manifest(storage, directory) != manifest:
            raise RetryableError(f"{manifest.day} was replaced while it was read: try again")


def open_live_output(
    storage: Storage, job: JobConfig, day: date | None, job_name: str = ""
) -> AbstractContextManager[PublishedOutput]:
    """Open the job's output for `day`, by default its newest. Errors call the job `job_name`."""
    day = day or max(list_live_outputs(storage, job.name), default=None)
    if not (day and (directory := find_live_directory(storage, job.name, day))):
        raise NotFoundError(f"{job_name or job} is not published" + (f" for {day}" if day else ""))
    return open_version(storage, job, directory)


MAX_HIGHLIGHT_ENTRIES = 50

HighlightEntries = list[tuple[list[str], int | float]]


class Highlights(Record, frozen=True):
    """`best` has the ids and the figure of each entry. `group_sizes` is parallel to it.

    In format 2, `read_count` may be below `row_count`, and groups are ranked by size.
    """

    row_count: int = field(name="rows")
    read_count: int = field(name="read")
    best: HighlightEntries
    are_counts: bool = field(name="counts")
    group_sizes: list[int] | None = field(name="sizes", default=None)
    # Format 2 stored a comparison without the version that it was made with, so these are unused.
    _since: Any = field(name="since", default=None)
    _added: Any = field(name="added", default=None)
    _dropped: Any = field(name="dropped", default=None)
    _new: Any = field(name="new", default=None)

    @classmethod
    def load(cls, storage: Storage, directory: str) -> Self:
        return read_record(cls, storage, f"{directory}/{HIGHLIGHTS_FILE}")
