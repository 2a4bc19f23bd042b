"""Lookups in an output of `groups`. The rows give a group, and the stored summary its figures."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations
from statistics import fmean
from typing import TYPE_CHECKING, Any, Self

from incommon.algorithms.answers.lookup import MAX_GRAPH_NODES, Lookup
from incommon.algorithms.answers.models import (
    MAX_LISTED_IDS,
    Answer,
    Edge,
    Graph,
    IdList,
    LabelledIds,
    Overlap,
    PastSize,
    compute_jaccard,
    format_count,
    pluralize,
)
from incommon.algorithms.similar.lookup import describe_overlap
from incommon.formats.results import Row
from incommon.formats.summaries import find_summary_row

if TYPE_CHECKING:
    from incommon.algorithms.groups.members import Members

SAMPLE_SIZE = 50  # the number of members whose sets are compared with each other


@dataclass(frozen=True)
class GroupStatistics:
    """Describes the sets of `examined` members. The field names are public JSON keys.

    `usual` has the items that over half of the members have. The similarities are over all pairs.
    """

    examined: int
    usual: IdList
    least_jaccard: float
    mean_jaccard: float

    @classmethod
    def from_sets(cls, sets: Sequence[set[str]]) -> Self:
        """`sets` must have two or more entries. `usual` is sorted by descending frequency."""
        counts = Counter(item for items in sets for item in items)
        usual = sorted((-count, item) for item, count in counts.items() if 2 * count > len(sets))
        usual_items = IdList(len(usual), [item for _, item in usual[:MAX_LISTED_IDS]])
        similarities = [compute_jaccard(*pair) for pair in combinations(sets, 2)]
        return cls(len(sets), usual_items, min(similarities), round(fmean(similarities), 6))

    def format_caption(self, group_size: int) -> str:
        mean, minimum = self.mean_jaccard, self.least_jaccard
        if self.examined == group_size:
            return f"Jaccard similarity of two members: mean {mean:.3f}, minimum {minimum:.3f}"
        return (
            f"Jaccard similarity of two members, estimated from a sample of {self.examined:,}: "
            f"mean about {mean:.2f}, minimum {minimum:.2f} or less"
        )


@dataclass(frozen=True)
class GroupFigures:
    """From the stored summary, which covers all members. `rank` is by `score`, from 1."""

    score: float
    rank: int
    group_count: int
    core_share: float
    core_items: IdList


class GroupsLookup(Lookup):
    def describe_id(self, id: str, limit: int) -> Answer | None:
        if (items := self.read_set(id)) is None:
            return None
        group_id, size = self._find_group(id)
        item_list, member_list = IdList.from_ids(items), IdList(0, [])
        statistics, figures = None, None
        lists = self.label_set(item_list)
        if group_id is not None:
            members, figures = self._read_members(group_id), self._load_figures(group_id)
            member_list = IdList(size, members.list_first(limit))
        if size > 1:
            sets = self.output.read_sets(members.list_sample(SAMPLE_SIZE))
            statistics, plural = GroupStatistics.from_sets(sets), pluralize(self.item_label)
            statistics = replace(statistics, usual=figures.core_items) if figures else statistics
            label = f"core {plural}" if figures else f"{plural} that most hold"
            lists = [
                LabelledIds("group of", member_list, "owners", group_id),
                LabelledIds(label, statistics.usual, "items", is_shared=True),
            ]
        json_fields = {"own": item_list, "group_id": group_id, "members": member_list}
        return self.make_answer(
            "group",
            id,
            self._summarize_group(len(items), size, figures),
            json_fields=json_fields | {"likeness": statistics, "figures": figures},
            caption=statistics.format_caption(size) if statistics else "",
            lists=lists,
            history=[],
            has_graph=size > 1,
        )

    def explain_pair(self, id: str, other: str, overlap: Overlap) -> tuple[bool, str]:
        summary, (group_id, size) = describe_overlap(overlap, self.item_label), self._find_group(id)
        if group_id is None or group_id != self._find_group(other)[0]:
            return False, f"{summary} No published group holds both."
        members = format_count(size, self.owner_label)
        return True, f"{summary} Both are in the group {group_id}, of {members}."

    def describe_settings(self, settings: Mapping[str, Any]) -> str:
        return (
            f"{settings['method']}, linked by similarity ≥ {settings['threshold']}, "
            f"{settings['min_size']:,} or more {pluralize(self.owner_label)}"
        )

    def get_highlight_labels(self) -> tuple[str, str]:
        if self.output.has_summary:
            return "Highest-scoring groups", "score"
        return "Largest groups", pluralize(self.owner_label)  # Format 2 ranks groups by size.

    def read_rows(self, id: str) -> Iterator[Row]:
        """Yield the rows of all members of the owner's group."""
        group_id, _ = self._find_group(id)
        return self.output.rows.find_rows(group_id) if group_id else iter(())

    def make_graph(self, id: str) -> Graph | None:
        """Sampling skips members of a chain, so weak edges are added to keep it connected."""
        group_id, size = self._find_group(id)
        if group_id is None or size < 2:
            return None
        sample = self._read_members(group_id).list_sample(MAX_GRAPH_NODES)
        nodes = list(dict.fromkeys([id, *sample]))[:MAX_GRAPH_NODES]
        threshold, sets = Fraction(str(self.settings["threshold"])), self.output.read_sets(nodes)
        edges = [
            Edge(source, target, compute_jaccard(first, second), is_weak=similarity < threshold)
            for (source, first), (target, second) in combinations(enumerate(sets), 2)
            if (similarity := Fraction(len(first & second), len(first | second) or 1))
            >= threshold / 2
        ]
        scope = f"A sample of {len(nodes)} of" if len(nodes) < size else "All"
        caption = (
            f"{scope} {size:,} members. Strong lines join those with a similarity of "
            f"{float(threshold):.3g} or more, and faint lines {float(threshold / 2):.3g} or more."
        )
        return Graph(nodes, edges, caption)

    def find_history(self, id: str, day_count: int) -> list[PastSize]:
        group_id, _ = self._find_group(id)
        return self._read_members(group_id).find_past_sizes(day_count) if group_id else []

    def _find_group(self, owner: str) -> tuple[str | None, int]:
        """Return the id and size of the owner's group. Any row that names `owner` has them."""
        for group_id, size, _ in self.output.rows.find_rows(owner):
            return group_id, size
        return None, 0

    def _read_members(self, group_id: str) -> Members:
        from incommon.algorithms.groups.members import Members  # It loads Arrow.

        return Members(self.output, group_id)

    def _load_figures(self, group_id: str) -> GroupFigures | None:
        if not self.output.has_summary:
            return None
        rank, row = find_summary_row(self.output.storage, self.output.directory, group_id)
        group_count, core = self.output.manifest.counters["groups"], IdList.from_ids(row.core_items)
        return GroupFigures(row.score, rank, group_count, row.core_share, core)

    def _summarize_group(self, item_count: int, size: int, figures: GroupFigures | None) -> str:
        if not item_count:
            return f"Is in no group: this {self.owner_label} {self.explain_empty_set()}."
        start = f"Has {format_count(item_count, self.item_label)}, and is"
        owners = pluralize(self.owner_label)
        if not size:
            return f"{start} in no group of {self.settings['min_size']:,} or more {owners}."
        if size == 1:
            return f"{start} alone in its group."
        summary = f"{start} in a group of {size:,} {owners}"
        if not figures:
            return f"{summary}. This output has no group summary: run the day again for a score."
        return (
            f"{summary}, with {format_count(figures.core_items.count, f'core {self.item_label}')} "
            f"and a core share of {figures.core_share:.1%}. Its score of {figures.score:,.1f} is "
            f"number {figures.rank:,} of {format_count(figures.group_count, 'group')}."
        )
