"""Loads an output's parts into DuckDB: all rows, or a sample of a large output."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from incommon.config.columns import ColumnKind, Columns
from incommon.formats.results import PartBatch, StoredRows
from incommon.validation.database import (
    Database,
    MalformedDataError,
    SqlSource,
    format_typed_columns,
)

# The SQL condition for a well-formed FIELD. Any other field must not be empty.
FIELD_CONDITIONS = {
    ("tsv", ColumnKind.DECIMAL): r"regexp_full_match(FIELD, '(0|[1-9][0-9]{0,11})\.[0-9]{6}')",
    ("tsv", ColumnKind.COUNT): "regexp_full_match(FIELD, '0|[1-9][0-9]{0,17}')",
    ("parquet", ColumnKind.DECIMAL): "FIELD = TRY_CAST(FIELD AS DECIMAL(18, 6)) AND FIELD >= 0",
    ("parquet", ColumnKind.COUNT): "FIELD >= 0",
    ("parquet", ColumnKind.OWNER_LIST): "len(FIELD) > 0 AND len(FIELD) = list_count(FIELD)",
}


@dataclass(frozen=True)
class CheckLimits:
    """Bounds on the work of the checks. Past one, a check reads a sample or is not measured."""

    # Loading and checking a row costs about ten times as much as writing it.
    max_loaded_output_bytes: int = 32 << 20
    # A streaming scan costs little, but rows on HDFS must be copied first.
    max_copied_output_bytes: int = 256 << 20
    recall_prefix_bytes: int = 64 << 20  # what `recall` reads of an output too large to copy
    read_block_bytes: int = 1 << 20
    read_batch_rows: int = 1 << 14
    window_count: int = 64  # A sample of a large output consists of evenly spaced windows.
    window_bytes: int = 1 << 17
    max_window_bytes: int = 2 << 20
    max_loaded_sets_bytes: int = 64 << 20  # about a second. Larger inputs are read by lookup
    max_sample_items: int = 2_000_000  # in the sets of the recomputed rows
    max_loaded_links: int = 100_000_000  # about a minute
    max_sampled_pairs: int = 1_000_000  # the (pair, owner) records that `recall` counts
    max_fitted_triples: int = 5_000_000  # (target, owner, source) in a fit in SQL: a few seconds


@dataclass
class OutputParts:
    """An output's rows. Reading a damaged part raises MalformedDataError.

    The columns of `stored_rows` are named after the input's labels. In SQL they have the names of
    `columns`, which are the algorithm's and so the same for every job.
    """

    stored_rows: StoredRows
    columns: Columns
    database: Database
    is_local: bool
    limits: CheckLimits

    @cached_property
    def byte_count(self) -> int:
        """The approximate size of the rows as text."""
        return self.stored_rows.estimate_size()

    @property
    def is_fully_loaded(self) -> bool:
        """Whether the table `output` has every row, and not a sample."""
        return self.byte_count <= self.limits.max_loaded_output_bytes

    @cached_property
    def all_rows(self) -> SqlSource | None:
        """Every row, for a streaming scan. None if they are remote and too many to copy."""
        if self.is_local and not self.is_fully_loaded:
            return self.database.link_rows(self._rows)
        if self.byte_count > self.limits.max_copied_output_bytes:
            return None
        return self.spool_batches("all", self.iter_batches())

    def iter_batches(self) -> Iterator[PartBatch]:
        """Yield all rows, in their stored order."""
        with _translate_parse_errors():
            yield from self._rows.read_batches(
                self.limits.read_block_bytes, self.limits.read_batch_rows
            )

    def spool_batches(self, name: str, batches: Iterable[PartBatch]) -> SqlSource:
        with _translate_parse_errors():
            return self.database.spool_batches(name, self._rows, batches)

    def load_output_table(self, max_violations: int) -> list[str]:
        """Create the table `output`, or else return why the rows are not well formed."""
        output_format, database = self.stored_rows.output_format, self.database
        is_well_formed = " AND ".join(
            FIELD_CONDITIONS.get((output_format, kind), "FIELD != ''").replace("FIELD", f'"{name}"')
            for name, kind, *_ in self.columns
        )
        try:
            if output_format == "parquet":
                self._validate_column_names()
            source = (self.is_fully_loaded and self.all_rows) or self._spool_sample()
            fragments = {"source": source.sql, "is_well_formed": is_well_formed}
            if violations := database.run_script("load_rows", max_violations, fragments):
                return [violation for (violation,) in violations]
        except MalformedDataError as error:
            return [str(error)]
        # DuckDB tolerates these defects, but other readers do not.
        if output_format == "tsv" and database.run_script("text_size") != [(source.byte_count,)]:
            return ["there is a blank line, a trailing tab or an unterminated line"]
        typed_columns = format_typed_columns(self.columns, output_format)
        database.run_script("parse_rows", fragments={"typed_columns": typed_columns})
        return []

    @property
    def _rows(self) -> StoredRows:
        return replace(self.stored_rows, columns=self.columns)

    def _spool_sample(self) -> SqlSource:
        windows = self.limits.window_count, self.limits.window_bytes, self.limits.max_window_bytes
        return self.spool_batches("sample", self._rows.sample_batches(*windows))

    def _validate_column_names(self) -> None:
        from incommon.formats.parquet_parts import open_parquet  # It loads numpy.

        expected = [column.name for column in self.stored_rows.columns]
        for path in self.stored_rows.paths:
            with _translate_parse_errors(), open_parquet(self._rows.storage, path) as file:
                if (names := file.schema_arrow.names) != expected:
                    raise ValueError(f"{path} has the columns {names}, expected {expected}")


@contextmanager
def _translate_parse_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise MalformedDataError(str(error)) from None
