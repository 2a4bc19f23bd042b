"""Lookups in an output of `relations`. They read `_sets`, which is far smaller than the rows."""

import heapq
from collections import Counter
from collections.abc import Mapping
from typing import Any

from incommon.algorithms.answers.lookup import MAX_GRAPH_NODES, Lookup
from incommon.algorithms.answers.models import (
    Answer,
    Entry,
    Graph,
    IdList,
    LabelledIds,
    Overlap,
    format_count,
    pluralize,
)

MAX_OWNERS_PER_RELATION = 20


class RelationsLookup(Lookup):
    def describe_id(self, id: str, limit: int) -> Answer | None:
        """List the item's relations with the most owners, with ties in the order of their ids."""
        owner_count, shared_counts, total = self._count_relations(id, limit)
        own_items = self.output.get_items(id) if self.output.job.input.items_are_owners else None
        if not owner_count and own_items is None:
            return None
        summary = (
            f"Listed by {format_count(owner_count, self.owner_label)}, "
            f"and related to {format_count(total, self.item_label)}"
        )
        if (min_common := self.settings["min_common"]) > 1:
            summary += f" through {min_common:,} or more of them (min_common)"
        if own_items == set():
            summary += f". Its own list is not counted: it {self.explain_no_items()}"
        relations, entries, own_list = [], [], IdList.from_ids(own_items or ())
        for other, owners in self._sample_owners(id, shared_counts).items():
            label = pluralize(self.owner_label)
            heading = format_count(owners.count, self.owner_label)
            reason = LabelledIds(label, owners, "owners", heading=heading, is_shared=True)
            entries.append(Entry(other, "items", None, owners.count / owner_count, [reason]))
            relations.append({"other": other, "owners": owners})
        counts = {"listed_by": owner_count, "lists": own_list, "total": total}
        return self.make_answer(
            "picture",
            id,
            f"{summary}.",
            json_fields=counts | {"relations": relations},
            lists=[LabelledIds("its own list", own_list, "items")] if own_items else [],
            entries=entries,
            total=total,
            has_graph=bool(entries),
        )

    def explain_pair(self, id: str, other: str, overlap: Overlap) -> tuple[bool, str]:
        shared_count, min_common = overlap.shared.count, self.settings["min_common"]
        summary = f"Listed together by {format_count(shared_count, self.owner_label)}."
        if shared_count >= min_common:
            return True, f"{summary} They are a published pair."
        cause = f": min_common asks for {min_common:,}" if shared_count else ""
        return False, f"{summary} They are not a published pair{cause}."

    def describe_settings(self, settings: Mapping[str, Any]) -> str:
        return f"pairs with ≥ {format_count(settings['min_common'], self.owner_label)}"

    def get_highlight_labels(self) -> tuple[str, str]:
        return "Strongest relations", pluralize(self.owner_label)

    def make_graph(self, id: str) -> Graph | None:
        _, shared_counts, total = self._count_relations(id, MAX_GRAPH_NODES - 1)
        return self.make_neighbour_graph(id, list(shared_counts), total)

    def _count_relations(self, item: str, limit: int) -> tuple[int, dict[str, int], int]:
        """Return the owner counts of `item` and of its best relations, and the relation count."""
        counts = Counter[str]()
        for _, items in self.output.sets.find_owners(item):
            counts.update(items)
        owner_count, min_common = counts.pop(item, 0), self.settings["min_common"]
        total = sum(count >= min_common for count in counts.values())
        best = heapq.nsmallest(min(limit, total), ((-n, other) for other, n in counts.items()))
        return owner_count, {other: counts[other] for _, other in best}, total

    def _sample_owners(self, item: str, shared_counts: dict[str, int]) -> dict[str, IdList]:
        """Find a few owners of each relation, in a second pass so that the first only counts."""
        samples: dict[str, list[str]] = {other: [] for other in shared_counts}
        incomplete, sets = set(shared_counts), self.output.sets.find_owners(item)
        while incomplete and (owner_and_items := next(sets, None)):
            owner, items = owner_and_items
            for other in incomplete.intersection(items):
                samples[other].append(owner)
                if len(samples[other]) == min(shared_counts[other], MAX_OWNERS_PER_RELATION):
                    incomplete.remove(other)
        return {other: IdList(shared_counts[other], sorted(samples[other])) for other in samples}
