"""Lookups in an output of `recommend`."""

from collections.abc import Mapping
from typing import Any

from incommon.algorithms.answers.lookup import Lookup
from incommon.algorithms.answers.models import (
    Answer,
    Entry,
    IdList,
    LabelledIds,
    Overlap,
    format_count,
    pluralize,
)
from incommon.formats.results import Row


class RecommendLookup(Lookup):
    def describe_id(self, id: str, limit: int) -> Answer | None:
        """List the recommendations, each with the owner's item that contributes most to it."""
        if (items := self.read_set(id)) is None:
            return None
        rows, item_list = self._read_recommendations(id), IdList.from_ids(items)
        recommended, entries = [], []
        for item, score, reason in rows[:limit]:
            reasons = [LabelledIds("mainly because of", IdList(1, [reason]), "items")]
            entries.append(Entry(item, "items", score, score / rows[0][1], reasons, decimals=4))
            recommended.append({"item": item, "score": score, "reason": reason})
        return self.make_answer(
            "recommendations",
            id,
            self._summarize_recommendations(len(items), len(rows)),
            json_fields={"own": item_list, "total": len(rows), "recommended": recommended},
            lists=self.label_set(item_list),
            entries=entries,
            total=len(rows),
        )

    def explain_pair(self, id: str, other: str, overlap: Overlap) -> tuple[bool, str]:
        """No row of this algorithm pairs two owners."""
        first, second = (
            {row[0] for row in self._read_recommendations(owner)} for owner in (id, other)
        )
        return False, (
            f"They share {format_count(overlap.shared.count, self.item_label)} and "
            f"{format_count(len(first & second), 'recommendation')}."
        )

    def describe_settings(self, settings: Mapping[str, Any]) -> str:
        best = format_count(settings["top_k"], self.item_label)
        return f"best {best} for each {self.owner_label}"

    def get_highlight_labels(self) -> tuple[str, str]:
        return f"Most recommended {pluralize(self.item_label)}", pluralize(self.owner_label)

    def _read_recommendations(self, owner: str) -> list[Row]:
        """Return (item, score, reason), best first."""
        return [row[1:] for row in self.read_rows(owner) if row[0] == owner]

    def _summarize_recommendations(self, item_count: int, total: int) -> str:
        if not item_count:
            return f"Has no recommendations: this {self.owner_label} {self.explain_empty_set()}."
        items = format_count(item_count, self.item_label)
        summary = f"Has {items}, and {format_count(total, 'recommendation')}."
        if total < (top_k := self.settings["top_k"]):
            plural = pluralize(self.item_label)
            summary += f" top_k is {top_k:,}, but the model links these {plural} to no others."
        return summary
