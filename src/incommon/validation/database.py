"""A temporary DuckDB database that runs the SQL of the checks."""

import errno
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from incommon.config.columns import ColumnKind, Columns
from incommon.errors import Refusal, RetryableError
from incommon.formats.results import PartBatch, StoredRows

MEMORY_LIMIT = "2GB"
POLL_SECONDS = 0.1  # A signal delivered to another thread does not interrupt a blocking wait.
# DuckDB sizes its buffers by `max_line_size`, and reads slowly through small ones.
MIN_LINE_BYTES = 1 << 20
NUMBER_CASTS = {ColumnKind.DECIMAL: "FIELD::DECIMAL(18, 6)", ColumnKind.COUNT: "FIELD::BIGINT"}
CASTS = {
    "tsv": NUMBER_CASTS | {ColumnKind.OWNER_LIST: "string_split(FIELD, ',')"},
    "parquet": NUMBER_CASTS,
}


class MalformedDataError(Refusal):
    """A file cannot be parsed in its expected format."""


class SqlSource(NamedTuple):
    """Rows in local files. `sql` is a table expression that reads them."""

    sql: str
    row_count: int
    byte_count: int | None = None  # known only for text


@dataclass(frozen=True)
class Database:
    """DuckDB expands `*` and `[` in paths, so it gets only generated ones."""

    connection: duckdb.DuckDBPyConnection
    scratch_directory: Path

    def run_script(
        self,
        script: str | Path,
        limit: int | None = None,
        fragments: Mapping[str, str] | None = None,
        **parameters: Any,
    ) -> list[tuple[Any, ...]]:
        """Execute the file `script`, or the generic script of that name.

        `fragments` has the SQL for each `<name>`, and never contains data.
        """
        is_generic = isinstance(script, str)
        file = files("incommon.sql") / f"checks/{script}.sql" if is_generic else Path(script)
        template = file.read_text("utf-8")
        text = re.sub(r"<(\w+)>", lambda match: (fragments or {})[match[1]], template)
        try:
            return self.execute(text, limit, **parameters)
        except duckdb.InvalidInputException as error:
            message = str(error).partition("Possible")[0]
            raise MalformedDataError(" ".join(message.split())) from None

    def execute(
        self, text: str, limit: int | None = None, **parameters: Any
    ) -> list[tuple[Any, ...]]:
        """Bind each statement's `$parameters`, and return up to `limit` rows of the last one."""

        def run_statements() -> list[tuple[Any, ...]]:
            for statement in self.connection.extract_statements(text):
                bound = {name: parameters[name] for name in statement.named_parameters}
                self.connection.execute(statement, bound)
            return self.connection.fetchmany(limit) if limit else self.connection.fetchall()

        # On the main thread, DuckDB would handle Ctrl-C late, and raise it as a RuntimeError.
        with ThreadPoolExecutor(1) as pool:
            query = pool.submit(run_statements)
            try:
                while not wait([query], POLL_SECONDS).done:
                    pass
            finally:
                while not query.done():
                    self.connection.interrupt()
                    wait([query], POLL_SECONDS)
        return query.result()

    def spool_tsv(self, name: str, columns: Iterable[str], blocks: Iterable[bytes]) -> SqlSource:
        """Copy `blocks` of whole tab-separated lines to the local file `name`."""
        path = self.scratch_directory / name
        with path.open("wb") as file:
            # On the first line, DuckDB would drop a byte order mark that is part of an id.
            file.write(b"skipped\n")
            written_blocks = (block for block in blocks if file.write(block))
            return _make_tsv_source([path], columns, written_blocks, skipped_lines=1)

    def spool_batches(self, name: str, rows: StoredRows, batches: Iterable[PartBatch]) -> SqlSource:
        """Copy `batches` of `rows` to the local file `name`. Arrow verifies Parquet's checksums."""
        columns = [column.name for column in rows.columns]
        if rows.output_format == "tsv":
            return self.spool_tsv(name, columns, (batch.data for batch in batches))
        from pyarrow.parquet import ParquetWriter  # It loads numpy.

        path, row_count = self.scratch_directory / name, 0
        with ParquetWriter(path, rows.read_parquet_schema(), use_dictionary=False) as writer:
            for batch in batches:
                writer.write_batch(batch.data)
                row_count += len(batch.data)
        return _make_parquet_source([path], columns, row_count)

    def link_rows(self, rows: StoredRows) -> SqlSource:
        """Read `rows` in place. They must be on the local file system."""
        columns = [column.name for column in rows.columns]
        links = [self.scratch_directory / f"link-{index}" for index in range(rows.part_count)]
        for link, path in zip(links, rows.paths, strict=True):
            link.symlink_to(rows.storage.get_url(path))
        if rows.output_format == "tsv":
            return _make_tsv_source(links, columns, (batch.data for batch in rows.read_batches()))
        return _make_parquet_source(links, columns, rows.count_parquet_rows())


def format_typed_columns(columns: Columns, output_format: str) -> str:
    """Return the select list that parses the stored fields."""
    return ", ".join(
        f"{CASTS[output_format].get(kind, 'FIELD')} AS FIELD".replace("FIELD", f'"{name}"')
        for name, kind, *_ in columns
    )


def _format_paths(paths: list[Path]) -> str:
    return "[" + ", ".join("'" + str(path).replace("'", "''") + "'" for path in paths) + "]"


def _make_tsv_source(
    paths: list[Path], columns: Iterable[str], blocks: Iterable[bytes], skipped_lines: int = 0
) -> SqlSource:
    max_line_bytes, row_count, byte_count = MIN_LINE_BYTES, 0, 0
    for block in blocks:
        max_line_bytes = max(max_line_bytes, len(block) + 1)
        row_count += len(block) - len(block.replace(b"\n", b""))  # twice as fast as `count`
        byte_count += len(block)
    types = dict.fromkeys(columns, "VARCHAR")
    sql = f"read_tsv({_format_paths(paths)}, {types}, {skipped_lines}, {max_line_bytes})"
    return SqlSource(sql, row_count, byte_count)


def _make_parquet_source(paths: list[Path], columns: list[str], row_count: int) -> SqlSource:
    """The stored columns are renamed by position, since their names depend on the labels."""
    aliases = ", ".join(f'"{name}"' for name in columns)
    scan = f"read_parquet({_format_paths(paths)}, hive_partitioning = false)"
    return SqlSource(f"(FROM {scan} AS parts({aliases}))", row_count)


@contextmanager
def open_database() -> Iterator[Database]:
    """Yield an empty database. Running out of memory or disk space raises RetryableError."""
    try:
        with tempfile.TemporaryDirectory(prefix="incommon-checks-") as directory:
            config: dict[str, Any] = {
                "temp_directory": f"{directory}/spill",
                "memory_limit": MEMORY_LIMIT,
                "autoinstall_known_extensions": False,
            }
            with duckdb.connect(config=config) as connection:
                database = Database(connection, Path(directory))
                database.run_script("read_tsv")
                yield database
    except duckdb.OutOfMemoryException as error:
        if "offload" in str(error):  # DuckDB raises this type when it cannot spill, too.
            raise _make_disk_full_error() from None
        message = f"the queries ran out of memory. They need up to {MEMORY_LIMIT} on this machine"
        raise RetryableError(message) from None
    except (duckdb.IOException, OSError) as error:
        if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise _make_disk_full_error() from None
        raise


def _make_disk_full_error() -> RetryableError:
    return RetryableError(
        f"the queries ran out of disk space in {tempfile.gettempdir()}. "
        "Free some space, or select another directory with TMPDIR"
    )
