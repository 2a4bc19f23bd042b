"""Lookups in an output of `similar`. The rows give the matches, and `_sets` the overlaps."""

import heapq
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from incommon.algorithms.answers.lookup import MAX_GRAPH_NODES, Lookup
from incommon.algorithms.answers.models import Answer, Entry, Graph, IdList, Overlap, format_count


class SimilarLookup(Lookup):
    def describe_id(self, id: str, limit: int) -> Answer | None:
        """List the owner's best matches, with ties in the order of their ids."""
        if (items := self.read_set(id)) is None:
            return None
        best_matches, total = self._find_best_matches(id, limit)
        matches, entries, item_list = [], [], IdList.from_ids(items)
        for distance, other in best_matches:
            # The published score is the Jaccard similarity, unless the method is `estimate`.
            score = round(1 - distance, 6)
            overlap = Overlap.from_sets(items, self.read_set(other) or set())
            is_estimate = abs(score - overlap.jaccard) > 1e-5
            note = f"estimated; the sets give {overlap.jaccard:.3f}" if is_estimate else ""
            reasons = self.label_overlap(id, other, overlap)
            entries.append(Entry(other, "owners", score, score, reasons, note))
            matches.append({"other": other, "similarity": score, "overlap": overlap})
        return self.make_answer(
            "user",
            id,
            self._summarize_matches(len(items), total),
            json_fields={"apps": item_list, "total": total, "matches": matches},
            lists=[] if entries else self.label_set(item_list),
            entries=entries,
            total=total,
            has_graph=bool(entries),
        )

    def explain_pair(self, id: str, other: str, overlap: Overlap) -> tuple[bool, str]:
        summary = describe_overlap(overlap, self.item_label)
        if any(other in pair for _, *pair in self.read_rows(id)):
            return True, f"{summary} They are a published pair."
        cause = self._explain_missing_row(Fraction(overlap.shared.count, overlap.union_count))
        return False, f"{summary} They are not a published pair: {cause}."

    def describe_settings(self, settings: Mapping[str, Any]) -> str:
        text = f"{settings['method']}, similarity ≥ {settings['threshold']}"
        top_k = settings["top_k"]
        return f"{text}, best {top_k:,} for each {self.owner_label}" if top_k else text

    def get_highlight_labels(self) -> tuple[str, str]:
        return "Closest pairs", "similarity"

    def make_graph(self, id: str) -> Graph | None:
        best_matches, total = self._find_best_matches(id, MAX_GRAPH_NODES - 1)
        return self.make_neighbour_graph(id, [other for _, other in best_matches], total)

    def _find_best_matches(self, owner: str, limit: int) -> tuple[list[tuple[float, str]], int]:
        """Return the best `limit` matches as (distance, other), and the count of all matches."""
        total, matches = 0, list[tuple[float, str]]()
        # With `top_k`, a row is a match only of its first owner.
        is_symmetric = not self.settings["top_k"]
        for distance, first, second in self.read_rows(owner):
            if first == owner or is_symmetric:
                total += 1
                matches.append((distance, second if first == owner else first))
                if len(matches) > 10 * limit:
                    matches = heapq.nsmallest(limit, matches)
        return heapq.nsmallest(limit, matches), total

    def _summarize_matches(self, item_count: int, total: int) -> str:
        if not item_count:
            return f"Is never paired: this {self.owner_label} {self.explain_empty_set()}."
        is_estimate = self.settings["method"] == "estimate"
        return (
            f"Has {format_count(item_count, self.item_label)}, and {format_count(total, 'match')} "
            f"at {'an estimated' if is_estimate else 'a'} similarity of "
            f"{self.settings['threshold']} or more.{self.describe_truncation(total)}"
        )

    def _explain_missing_row(self, jaccard: Fraction) -> str:
        method, threshold = self.settings["method"], self.settings["threshold"]
        if jaccard < Fraction(str(threshold)) and (method != "estimate" or not jaccard):
            return f"that is below the threshold of {threshold}"
        causes = []
        if top_k := self.settings["top_k"]:
            causes.append(f"neither is among the other's best {top_k:,} (top_k)")
        if method == "estimate":
            causes.append(f"their estimated similarity is below {threshold}")
        elif method != "exact":
            causes.append("MinHash missed them, which is rare (the method exact misses none)")
        return ", or ".join(causes) or "their row is missing, so the output is corrupt"


def describe_overlap(overlap: Overlap, item_label: str) -> str:
    union = format_count(overlap.union_count, item_label)
    return f"They share {overlap.shared.count:,} of {union}."
