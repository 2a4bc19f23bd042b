"""Runs one algorithm in memory, from files or Python data to a table or a file."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from incommon.algorithms.base import Algorithm, Computation
from incommon.algorithms.plan import Plan
from incommon.config.columns import ColumnKind
from incommon.config.inputs import InputOptions
from incommon.config.jobs import JobOptions
from incommon.config.option_style import format_option_name, format_options
from incommon.config.reading import ReadOptions
from incommon.engines.planner import (
    JobPlanner,
    PartitionStatistics,
    merge_in_memory,
    validate_has_links,
)
from incommon.errors import Refusal
from incommon.formats.readers.reader import InputReader, list_sources
from incommon.formats.writers.files import (
    delete_output,
    get_metadata,
    is_same_file,
    is_stream,
    make_writer,
    open_output,
    validate_output_name,
)
from incommon.sets.batches import Batches
from incommon.sets.collection import SetCollection
from incommon.sets.dictionary import index_in
from incommon.terminal import write_escaped

FILTER_COUNTERS = {
    "empty_owners": "owners with no items",
    "ignored_owners": "ignored owners",
    "ignored_links": "links to ignored items",
    "frequent_items": "items over max_item_share",
    "small_owners": "owners under min_items",
    "large_owners": "owners over max_items",
    "rare_pairs": "pairs under min_common",
    "beyond_top_k": "matches beyond top_k",
    "small_groups": "groups under min_size",
}


class DirectRun:
    """One run on `data`, and optionally on `other_data`, such as that of `against`.

    Attributes:
        counters: What has been read, filtered and written so far.
        options: After planning, the options that run, with `method` resolved.
        bad_lines_path: The file of the skipped lines, if there are any.
    """

    def __init__(
        self,
        algorithm: Algorithm[Any],
        options: JobOptions,
        input_options: InputOptions,
        data: Any,
        other_data: Any = None,
        *,
        computation: Computation[Any] | None = None,
    ) -> None:
        self.algorithm, self.options = algorithm, options
        read_options = ReadOptions.from_attributes(input_options)
        inputs = [data] if other_data is None else [data, other_data]
        self.sources, id_types = zip(
            *(_list_sources(each, read_options) for each in inputs), strict=True
        )
        if sum("standard input" in names for names in self.source_names) > 1:
            raise Refusal("standard input can be only one of the two logs")
        self._id_types = {kind: t for kind, t in id_types[0].items() if id_types[-1].get(kind) == t}
        self._sparse_shapes = [each.shape for each in inputs if hasattr(each, "tocsr")]
        # Each input has its own reader, so that its rows are numbered from its own start.
        self._readers = [InputReader(read_options, bool(options.ignore_owners)) for _ in inputs]
        self.report = self._readers[0].report
        self.planner = JobPlanner.for_command(algorithm, options, input_options, computation)
        self.statistics = PartitionStatistics()
        self.counters: Counter[str] = Counter()
        self.bad_lines_path: str | None = None

    @property
    def source_names(self) -> list[list[str]]:
        return [[source.name for source in sources] for sources in self.sources]

    def collect_table(self) -> Any:
        from incommon.formats.writers.arrow import ArrowWriter

        batches = self._make_batches(None)
        writer = ArrowWriter(self.algorithm.columns, self._id_types, get_metadata(self.options))
        return writer.build_table(batches, self.counters)

    def write_file(self, output: str, joined_key: bool = False) -> None:
        validate_output_name(output, joined_key)
        bad_lines_path = None if is_stream(output) else f"{output}.bad_lines"
        inputs = [*chain(*self.source_names), self.options.ignore_owners, self.options.ignore_items]
        for path in filter(None, (output, bad_lines_path)):
            validate_not_an_input(path, inputs)
        with open_output(output) as file:
            batches = self._make_batches(bad_lines_path)
            columns, metadata = self.algorithm.columns, get_metadata(self.options)
            writer = make_writer(output, columns, self._id_types, joined_key, metadata)
            write_escaped(writer.encode_chunks(batches, self.counters), file)
        if bad_lines_path and not self.bad_lines_path:
            delete_output(bad_lines_path)  # it describes the output that was just replaced

    def read_inputs(self, bad_lines_path: str | None = None) -> list[SetCollection]:
        """Return each input's unfiltered sets. Skipped lines go by default to a temporary file."""
        inputs = [
            merge_in_memory(reader.read_sets(sources))
            for reader, sources in zip(self._readers, self.sources, strict=True)
        ]
        for reader in self._readers[1:]:
            self.report.merge_report(reader.report, 0)
            self.report.validate_bad_lines()
        self.counters.update(self.report.counters)
        if self.report.bad_lines:
            if not bad_lines_path:
                descriptor, bad_lines_path = tempfile.mkstemp(".txt", "incommon-bad-lines-")
                os.close(descriptor)
            self.bad_lines_path = bad_lines_path
            with open_output(bad_lines_path) as file:
                file.write(self.report.format_bad_lines())
        return inputs

    def plan_job(self, inputs: list[SetCollection]) -> tuple[SetCollection, Plan[Any]]:
        """Filter the first of `inputs`, and pop it so that its memory can be freed."""
        self.planner = self.planner.with_frequent_items(lambda: inputs[:1])
        sets, self.statistics = self.planner.process_partition(inputs.pop(0))
        self.counters.update(self.statistics.counters, items=sets.items.size)
        self.counters.update(self.planner.get_item_counters())
        plan = self.planner.make_plan(self.statistics, self.source_names[0])
        self.options = plan.options
        return sets, plan

    def describe_input(self) -> Iterator[str]:
        """Yield the summary lines about what was read, skipped and filtered."""
        yield from self.report.format_summary(self.counters["owners"])
        if self.bad_lines_path:
            yield f"The bad lines are in {self.bad_lines_path}"
        yield from self.planner.describe_matches(self.statistics).values()
        counts = ((self.counters[name], noun) for name, noun in FILTER_COUNTERS.items())
        if filtered := [f"{count:,} {noun}" for count, noun in counts if count]:
            yield f"Filtered out: {', '.join(filtered)}"

    def _make_batches(self, bad_lines_path: str | None) -> Batches:
        inputs, computation = self.read_inputs(bad_lines_path), self.planner.computation
        if len(inputs) == 1:
            return computation.make_batches(*self.plan_job(inputs))
        # Both inputs must lose the same items, so their owners are counted together.
        self.planner = self.planner.with_frequent_items(lambda: inputs)
        sets, others = (self._filter_input(inputs.pop(0), names) for names in self.source_names)
        self.planner.validate_id_lists(self.statistics)
        item_count = others.items.size + int((index_in(others.items, sets.items) < 0).sum())
        self.counters.update(self.statistics.counters, items=item_count)
        self.counters.update(self.planner.get_item_counters())
        shares_ids = self._has_shared_ids()
        self.options, batches = computation.join_inputs(sets, others, self.options, shares_ids)
        return batches

    def _filter_input(self, unfiltered: SetCollection, names: list[str]) -> SetCollection:
        sets, statistics = self.planner.filter_partition(unfiltered)
        validate_has_links(statistics.counters, names)
        self.statistics = self.statistics.merge(statistics)
        return sets

    def _has_shared_ids(self) -> bool:
        """Return whether a paired id that occurs in both inputs denotes one entity.

        Row numbers do not. Items are compared by their common owners, so those need ids, except
        where the rows of two sparse matrices are the feature axis, as their columns otherwise are.
        """
        shapes = self._sparse_shapes
        has_numbered_rows = bool(shapes or self.counters["numbered_rows"])
        are_aligned_matrices = len(shapes) == 2 and shapes[0][0] == shapes[1][0]
        if self.algorithm.of == "items" and has_numbered_rows and not are_aligned_matrices:
            raise Refusal(
                f"{format_options(of='items')} with {format_option_name('against')} compares items "
                "by the owners that both inputs have, but row numbers identify no owner in another "
                "input. Give both inputs owner ids, or pass two sparse matrices with the same rows"
            )
        return not has_numbered_rows


def validate_not_an_input(output: str, inputs: Iterable[object]) -> None:
    if any(isinstance(path, str) and is_same_file(output, path) for path in inputs):
        raise Refusal(f"{output} is an input: give {format_option_name('output')} another name")


def _list_sources(data: Any, read_options: ReadOptions) -> tuple[list[Any], dict[ColumnKind, Any]]:
    """Return the sources of paths or of Python data, and the Arrow types of integer ids."""
    paths = data if isinstance(data, list | tuple) else [data]
    if not paths:
        raise Refusal("no log was given")
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return list_sources(list(map(os.fspath, paths))), {}
    from incommon.formats.readers.frames import make_frame_source

    frame = make_frame_source(data, read_options)
    types = {ColumnKind.OWNER: frame.owner_type, ColumnKind.ITEM: frame.item_type}
    return [frame], {kind: id_type for kind, id_type in types.items() if id_type is not None}
