"""Lookups in an output of `nearest`. The rows give the neighbours, and `_sets` the overlaps."""

from collections.abc import Mapping
from typing import Any

from incommon.algorithms.answers.lookup import MAX_GRAPH_NODES, Lookup
from incommon.algorithms.answers.models import (
    Answer,
    Entry,
    Graph,
    IdList,
    Overlap,
    format_count,
    pluralize,
)

MEASURE_NAMES = {"jaccard": "Jaccard similarity", "llr": "log-likelihood ratio"}


class NearestLookup(Lookup):
    """Serves both variants: the neighbours of owners, and those of items."""

    def describe_id(self, id: str, limit: int) -> Answer | None:
        if (id_set := self.read_set(id)) is None:
            return None
        scores, elements = self._read_scores(id), IdList.from_ids(id_set)
        # A count or a log-likelihood ratio has no upper bound, so the best one fills the meter.
        max_score = max([1, *scores.values()])
        ranked, entries, side = [], [], self.output.job.of
        for other, score in list(scores.items())[:limit]:
            overlap = Overlap.from_sets(id_set, self.read_set(other) or set())
            reasons = self.label_overlap(id, other, overlap)
            decimals = 0 if isinstance(score, int) else 3
            entries.append(Entry(other, side, score, score / max_score, reasons, decimals=decimals))
            ranked.append({"other": other, "score": score, "overlap": overlap})
        return self.make_answer(
            "ranking",
            id,
            self._summarize_neighbours(len(id_set), len(scores)),
            json_fields={"own": elements, "total": len(scores), "ranked": ranked},
            lists=[] if entries else self.label_set(elements),
            entries=entries,
            total=len(scores),
            has_graph=bool(entries),
        )

    def explain_pair(self, id: str, other: str, overlap: Overlap) -> tuple[bool, str]:
        ranks = [
            f"{second} is number {neighbours.index(second) + 1:,} for {first}"
            for first, second in ((id, other), (other, id))
            if second in (neighbours := list(self._read_scores(first)))
        ]
        detail = ", and ".join(ranks) or self._explain_missing_row(overlap.shared.count)
        shared = format_count(overlap.shared.count, self.element_label)
        return bool(ranks), f"They share {shared}: {detail}."

    def describe_settings(self, settings: Mapping[str, Any]) -> str:
        text = f"{settings['measure']}, best {settings['top_k']:,} for each {self.id_label}"
        if (min_common := settings["min_common"]) > 1:
            text += f", sharing ≥ {format_count(min_common, self.element_label)}"
        return text

    def get_highlight_labels(self) -> tuple[str, str]:
        return "Neighbours that share most", pluralize(self.element_label)

    def make_graph(self, id: str) -> Graph | None:
        neighbours = list(self._read_scores(id))
        return self.make_neighbour_graph(id, neighbours[: MAX_GRAPH_NODES - 1], len(neighbours))

    def _read_scores(self, id: str) -> dict[str, float]:
        """Return each neighbour's score in stored order, which is by the unrounded score."""
        is_count = self.settings["measure"] == "count"
        return {
            other: shared_count if is_count else score
            for first, other, score, shared_count in self.read_rows(id)
            if first == id
        }

    def _summarize_neighbours(self, set_size: int, total: int) -> str:
        if not set_size:
            return f"Has no neighbours: this {self.id_label} {self.explain_empty_set()}."
        measure = MEASURE_NAMES.get(self.settings["measure"], self.settings["measure"])
        return (
            f"Has {format_count(set_size, self.element_label)}, and "
            f"{format_count(total, 'neighbour')} by {measure}.{self.describe_truncation(total)}"
        )

    def _explain_missing_row(self, shared_count: int) -> str:
        if not shared_count:
            return "neighbours share at least one"
        if shared_count < self.settings["min_common"]:
            return f"min_common asks for {self.settings['min_common']:,}"
        cause = f"neither is among the other's best {self.settings['top_k']:,} (top_k)"
        is_llr = self.settings["measure"] == "llr"
        return f"{cause}, or that is no more than chance would give" if is_llr else cause
