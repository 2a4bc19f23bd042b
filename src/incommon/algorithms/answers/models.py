"""The answer to a lookup. The terminal, the page and the downloads render only these types."""

import heapq
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from msgspec import to_builtins

from incommon.config.settings import Side

# Larger than nearly any owner's set, and small enough that a popular item's answer is readable.
MAX_LISTED_IDS = 1000


def pluralize(noun: str) -> str:
    """Return the regular English plural of `noun`, which may be a label that the user chose."""
    if re.search("[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith(("s", "x", "z", "ch", "sh")) else f"{noun}s"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else pluralize(noun)}"


def compute_jaccard(first: set[str], second: set[str]) -> float:
    shared_count = len(first & second)
    return round(shared_count / (len(first) + len(second) - shared_count or 1), 6)


@dataclass(frozen=True)
class IdList:
    """An exact `count` of ids, and the first of them. The field names are public JSON keys."""

    count: int
    listed: list[str]

    @classmethod
    def from_ids(cls, ids: Collection[str]) -> Self:
        return cls(len(ids), heapq.nsmallest(MAX_LISTED_IDS, ids))


@dataclass(frozen=True)
class Overlap:
    """Compares two owners' items, or two items' owners. The field names are public JSON keys."""

    jaccard: float
    shared: IdList
    only_id: IdList
    only_other: IdList

    @classmethod
    def from_sets(cls, id_set: set[str], other_set: set[str]) -> Self:
        subsets = (id_set & other_set, id_set - other_set, other_set - id_set)
        return cls(compute_jaccard(id_set, other_set), *map(IdList.from_ids, subsets))

    @property
    def union_count(self) -> int:
        return self.shared.count + self.only_id.count + self.only_other.count


@dataclass(frozen=True)
class LabelledIds:
    """A list of owners or of items, as `side` says, under a heading such as `only bob (2)`.

    Attributes:
        subject: An id that follows `label` in the heading.
        heading: If set, replaces the heading that is made of `label`, `subject` and the count.
        is_shared: Whether the ids are what several sets have in common.
    """

    label: str
    ids: IdList
    side: Side
    subject: str | None = None
    heading: str = ""
    is_shared: bool = False


@dataclass(frozen=True)
class Entry:
    """One id of a ranking, and the `reasons` for its rank. `strength`, in [0, 1], fills a meter."""

    id: str
    side: Side
    score: float | None
    strength: float
    reasons: list[LabelledIds]
    note: str = ""
    decimals: int = 3


@dataclass(frozen=True)
class PastSize:
    """A group's id and size on `day`. On the day before it formed, they are None and 0."""

    day: str
    group_id: str | None
    size: int


@dataclass(frozen=True, kw_only=True)
class Answer:
    """What one job's output says about `id`, or about `id` and `other`.

    Attributes:
        noun: The label of `id`, such as `user`. It is empty for a pair.
        filters: A phrase for the window and for each filter that dropped something.
        json_fields: The fields that `show --json` prints for this `kind` only.
        lists: Lists that describe `id` itself, or the pair.
        entries: The best of `total` ranked ids.
        history: None unless this `kind` has a history, which `Lookup.find_history` provides.
        has_graph: Whether `Lookup.make_graph` has a graph for `id`.
    """

    job: str
    day: str
    kind: str
    id: str
    other: str | None = None
    noun: str
    summary: str
    filters: list[str]
    json_fields: dict[str, Any] = field(default_factory=dict)
    caption: str = ""
    lists: Sequence[LabelledIds] = ()
    entries: Sequence[Entry] = ()
    total: int = 0
    history: list[PastSize] | None = None
    has_graph: bool = False

    def to_json(self) -> dict[str, Any]:
        """Return the object that `show --json` prints."""
        names = ("job", "day", "id", "summary", "filters", "kind")
        fields = {name: getattr(self, name) for name in names} | self.json_fields
        history = {} if self.history is None else {"history": self.history}
        return dict(to_builtins(fields | history))


class Edge(NamedTuple):
    """`source` and `target` are node indices. A weak edge is below the job's threshold."""

    source: int
    target: int
    similarity: float
    is_weak: bool


@dataclass(frozen=True)
class Graph:
    """A similarity graph for the page. `nodes[0]` is the id that was looked up."""

    nodes: list[str]
    edges: list[Edge]
    caption: str
