"""The inputs of staging: files in the inbox, or `_sets` that are already under the root."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched

from incommon.catalog.manifest import InputFile
from incommon.config.reading import ReadOptions
from incommon.errors import Refusal, RetryableError
from incommon.formats.packed_sets import deserialize_sets
from incommon.formats.staged_sets import StagedSets
from incommon.jit.parallel import parallel_map
from incommon.sets.collection import SetCollection
from incommon.storage.contract import FileInfo, ReadOnlyStorage

TEXT_BATCH_OWNERS = 100_000


@dataclass(frozen=True)
class InboxFiles:
    """Files to parse. `file_infos` has the state of each path when staging began, in input order.

    `qualified_names` maps each read option to the setting's name for this input, for messages.
    """

    inbox: ReadOnlyStorage
    file_infos: Mapping[str, FileInfo | None]
    read_options: ReadOptions
    redact_lines: bool
    qualified_names: dict[str, str]

    @property
    def sizes(self) -> dict[str, int]:
        return {path: info.size if info else 0 for path, info in self.file_infos.items()}

    def validate_unchanged(self, files_read: Iterable[InputFile] = ()) -> None:
        """Raise RetryableError if a file has changed, or if it was read with another size."""
        sizes_read = self.sizes | {file.name: file.size for file in files_read}
        for path, info in self.file_infos.items():
            is_same = info and info == self.inbox.stat(path) and info.size == sizes_read[path]
            if not is_same or self.inbox.is_being_written(path):
                url = self.inbox.get_url(path)
                raise RetryableError(f"{url} changed while it was being staged")


@dataclass(frozen=True)
class StoredSets:
    """The union of `members`: a window's snapshots, a version's input, or a first pass's output.

    `corruption_advice` follows the error for a corrupt member, whose URL replaces `{url}` in it.
    `cached_partition` is the whole content of the last member, if that is already in memory.
    """

    members: Sequence[StagedSets]
    corruption_advice: str
    cached_partition: SetCollection | None = None

    def read_sizes(self) -> dict[str, int]:
        """Read every member's index, and return the size of each file by its path."""
        sizes: dict[str, int] = {}
        for member in self.members:
            with self.translate_read_errors(member):
                sizes |= member.sizes
        return sizes

    def read_partitions(self) -> Iterator[SetCollection]:
        """Yield every member's partitions. The next are decompressed while one is consumed."""

        def read_partition(file: tuple[StagedSets, str]) -> SetCollection:
            member, path = file
            with self.translate_read_errors(member), member.storage.open(path) as stream:
                return deserialize_sets(member.storage.get_url(path), stream)

        members, files = list(self.members), list[tuple[StagedSets, str]]()
        if self.cached_partition is not None:
            members.pop()
            yield self.cached_partition
        for member in members:
            with self.translate_read_errors(member):
                if is_text_format(member):
                    for batch in batched(member, TEXT_BATCH_OWNERS, strict=False):
                        yield SetCollection.from_mapping(dict(batch))
                else:
                    files += [(member, path) for path in member.paths]
        yield from parallel_map(read_partition, files)

    @contextmanager
    def translate_read_errors(self, member: StagedSets) -> Iterator[None]:
        url = member.storage.get_url(member.directory)
        try:
            yield
        except FileNotFoundError:
            raise RetryableError(f"{url} was removed while it was read") from None
        except (Refusal, ValueError) as error:
            raise Refusal(f"{error}. {self.corruption_advice.format(url=url)}") from None


# An iterator yields partial sets that the caller has parsed. Only this process can stage it.
type Source = InboxFiles | StoredSets | Iterator[SetCollection]


def is_text_format(sets: StagedSets) -> bool:
    """Return whether `sets` has format 1, which stores text and has no index of items."""
    return any(file.items is None for file in sets.files)
