"""The base class of every algorithm's lookup."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

from incommon.algorithms.answers.models import (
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
from incommon.catalog.outputs import PublishedOutput
from incommon.config.settings import Side
from incommon.formats.results import Row

MAX_GRAPH_NODES = 60


class Lookup(ABC):
    """Answers questions about the ids of one published output.

    The ids are owners or items, as the job's `of` says. An id's set is its items or its owners
    respectively, and the members of that set are called its elements.
    """

    def __init__(self, output: PublishedOutput) -> None:
        self.output, self.settings = output, output.manifest.settings
        options = output.job.input.options
        self.owner_label, self.item_label = options.owner_label, options.item_label
        self.is_of_items = output.job.of == "items"
        self.element_side: Side = "owners" if self.is_of_items else "items"
        self.id_label = self.item_label if self.is_of_items else self.owner_label
        self.element_label = self.owner_label if self.is_of_items else self.item_label

    @abstractmethod
    def describe_id(self, id: str, limit: int) -> Answer | None:
        """Return the answer for `id` with at most `limit` entries, or None if `id` is unknown."""

    @abstractmethod
    def explain_pair(self, id: str, other: str, overlap: Overlap) -> tuple[bool, str]:
        """Return whether the output pairs two ids with non-empty sets, and the summary."""

    @abstractmethod
    def describe_settings(self, settings: Mapping[str, Any]) -> str:
        """Summarize the algorithm's `settings`, other than the filters, for the job's card."""

    @abstractmethod
    def get_highlight_labels(self) -> tuple[str, str]:
        """Return the title of the highlights, and the name of the figure that ranks them."""

    def read_rows(self, id: str) -> Iterator[Row]:
        """Yield the rows of the download for `id`."""
        return self.output.rows.find_rows(id)

    def make_graph(self, id: str) -> Graph | None:
        """Override this if an answer sets `has_graph`."""
        return None

    def find_history(self, id: str, day_count: int) -> list[PastSize]:
        """Override this if an answer sets `history`. It covers up to `day_count` earlier days."""
        return []

    def read_set(self, id: str) -> set[str] | None:
        """Return the set of `id`, or None if `id` is unknown."""
        return self.output.find_owners(id) if self.is_of_items else self.output.get_items(id)

    def make_answer(self, kind: str, id: str, summary: str, **fields: Any) -> Answer:
        """Return an `Answer` with `fields`, and with those that depend only on the output."""
        job_name, day = self.output.job.name, self.output.manifest.day
        fields = {"noun": self.id_label, "filters": self.describe_filters()} | fields
        return Answer(job=job_name, day=day, kind=kind, id=id, summary=summary, **fields)

    def describe_pair(self, id: str, other: str) -> Answer | None:
        """Compare the sets of two ids, whether or not the output pairs them."""
        if (id_set := self.read_set(id)) is None or (other_set := self.read_set(other)) is None:
            return None
        overlap, details = Overlap.from_sets(id_set, other_set), dict[str, Any]()
        if id_set and other_set:
            is_published, summary = self.explain_pair(id, other, overlap)
            details["caption"] = f"Jaccard similarity {overlap.jaccard:.3f}"
            details["lists"] = self.label_overlap(id, other, overlap)
        else:  # A filter may have emptied the set, so a similarity would mislead.
            cause = f"{other if id_set else id} {self.explain_empty_set()}"
            is_published, summary = False, f"They were not compared: {cause}."
        details["json_fields"] = {"other": other, "published": is_published, "overlap": overlap}
        return self.make_answer("pair", id, summary, other=other, noun="", **details)

    def describe_item(self, item: str) -> Answer | None:
        """List the owners that have `item`."""
        if not (owners := IdList.from_ids(self.output.find_owners(item) or ())).count:
            return None
        owner_count = self.output.manifest.counters["owners"]
        return self.make_answer(
            "item",
            item,
            f"Held by {format_count(owners.count, self.owner_label)} of {owner_count:,}.",
            noun=self.item_label,
            json_fields={"owners": owners},
            lists=[LabelledIds("held by", owners, "owners")],
        )

    def label_set(self, elements: IdList) -> list[LabelledIds]:
        """Return an id's set as `Answer.lists`."""
        label = "listed by" if self.is_of_items else pluralize(self.item_label)
        return [LabelledIds(label, elements, self.element_side)] if elements.count else []

    def label_overlap(self, id: str, other: str, overlap: Overlap) -> list[LabelledIds]:
        lists = [
            LabelledIds("shared", overlap.shared, self.element_side, is_shared=True),
            LabelledIds("only", overlap.only_id, self.element_side, id),
            LabelledIds("only", overlap.only_other, self.element_side, other),
        ]
        return [labelled for labelled in lists if labelled.ids.count]

    def describe_filters(self) -> list[str]:
        """Return a phrase for the window, if any, and for each filter that dropped something."""
        manifest = self.output.manifest
        if not (days := manifest.window):
            return self.describe_drops()
        phrase = f"window_days = {self.settings['window_days']} joined "
        phrase += f"the logs of {format_count(len(days), 'day')} from {min(days)}"
        if manifest.missing_days:
            phrase += f", without {', '.join(manifest.missing_days)}"
        return [phrase, *self.describe_drops()]

    def describe_drops(self) -> list[str]:
        counters = self.output.manifest.counters
        filters = (
            ("ignore_owners", "ignored_owners", self.owner_label),
            ("ignore_items", "ignored_links", "link"),
            ("max_item_share", "frequent_items", self.item_label),
            ("min_items", "small_owners", self.owner_label),
            ("max_items", "large_owners", self.owner_label),
        )
        return [
            (name if name.startswith("ignore_") else f"{name} = {self.settings[name]}")
            + f" dropped {format_count(counters[counter], noun)}"
            for name, counter, noun in filters
            if self.settings.get(name) and counters.get(counter)
        ]

    def explain_empty_set(self) -> str:
        """Return why an id's set is empty, as the predicate of a sentence."""
        if self.is_of_items:
            return f"is listed by no {self.owner_label}"
        return self.explain_no_items()

    def explain_no_items(self) -> str:
        """List each cause that left some owner without items: `_sets` does not record whose."""
        items, counters = pluralize(self.item_label), self.output.manifest.counters
        causes = {
            "small_owners": f"has fewer than {self.settings.get('min_items')} {items} (min_items)",
            "large_owners": f"has more than {self.settings.get('max_items')} {items} (max_items)",
            "ignored_links": f"has only {items} that ignore_items drops",
            "frequent_links": f"has only {items} that max_item_share drops",
            "empty_owners": f"has no {items} in the log",
        }
        return ", or ".join(cause for counter, cause in causes.items() if counters.get(counter))

    def describe_truncation(self, total: int) -> str:
        """Return a sentence to append to the summary if `top_k` may have cut the `total` rows."""
        is_full = total == self.settings["top_k"]
        return f" There may be more: top_k keeps the best {total:,}." if is_full else ""

    def make_neighbour_graph(self, id: str, neighbours: list[str], total: int) -> Graph | None:
        """Join two of the nodes if they are as similar as `id` and its least similar neighbour."""
        if not neighbours:
            return None
        nodes = [id, *neighbours]
        sets = self._read_owner_sets(nodes) if self.is_of_items else self.output.read_sets(nodes)
        min_similarity = min(compute_jaccard(sets[0], other_set) for other_set in sets[1:])
        edges = [
            Edge(source, target, similarity, is_weak=False)
            for source, target in combinations(range(len(nodes)), 2)
            if (similarity := compute_jaccard(sets[source], sets[target])) >= min_similarity
            and (similarity or not source)
        ]
        scope = f"The best {len(neighbours)} of " if len(neighbours) < total else ""
        basis = f", among the {pluralize(self.owner_label)} that list this {self.item_label}"
        caption = (
            f"{scope}{format_count(total, 'neighbour')}. Lines join those with a similarity of "
            f"{min_similarity:.3g} or more{basis if self.is_of_items else ''}."
        )
        return Graph(nodes, edges, caption)

    def _read_owner_sets(self, items: list[str]) -> list[set[str]]:
        """Return each item's owners among those of `items[0]`, from one pass over the sets."""
        owners, requested_items = defaultdict(set), set(items)
        for owner, owned_items in self.output.sets.find_owners(items[0]):
            for item in requested_items.intersection(owned_items):
                owners[item].add(owner)
        return [owners[item] for item in items]
