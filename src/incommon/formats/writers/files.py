"""Output files: selecting the writer by file extension, and opening the destination."""

import bz2
import errno
import gzip
import lzma
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from compression import zstd
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Protocol

from incommon.config.columns import ColumnKind, Columns
from incommon.config.jobs import JobOptions
from incommon.config.option_style import format_option_name, format_options
from incommon.config.options import is_url
from incommon.errors import Refusal
from incommon.formats.results import format_part_name
from incommon.formats.writers.text import CSV, JOINED_KEY, JSON_LINES, TSV, TextWriter
from incommon.local_files import FILE_MODE, open_atomic_writer
from incommon.sets.batches import Batches

if TYPE_CHECKING:
    from incommon.storage.s3 import S3Prefix

STANDARD_OUTPUT = "-"
DIALECTS = {".csv": CSV, ".jsonl": JSON_LINES, ".ndjson": JSON_LINES}
COMPRESSORS: dict[str, Callable[[memoryview], bytes]] = {
    ".gz": partial(gzip.compress, compresslevel=1, mtime=0),
    ".zst": partial(zstd.compress, level=1),
    ".bz2": bz2.compress,
    ".xz": partial(lzma.compress, preset=1),
}
# Formats that are not written: databases, documents, tables, serialized arrays and archives.
UNSUPPORTED_EXTENSIONS = re.compile(
    r"""\.(
        duckdb|ddb|db3?|sqlite[23]?|s3db|mdb|accdb|dbf|sql
        |xls[xmb]?|ods|numbers|docx?|pdf|html?|xml|json|ya?ml|toml
        |orc|avro|arrows?|feather|ipc|pq|parq|pqt|lance|delta|msgpack|bson
        |pkl|pickle|joblib|np[yz]|h5|hdf5?|mat|mtx|rds|rda|rdata|sav|dta|sas7bdat
        |zip|tar|t[gx]z|tbz2?|7z|rar|lz4|lzo|lzma|snappy|br|gzip|bzip2|zstd|gz|zst|bz2|xz
    )""",
    re.VERBOSE,
)


class Writer(Protocol):
    def encode_chunks(
        self, batches: Batches, counters: Counter[str]
    ) -> Iterable[bytes | memoryview]:
        """Yield the file's content. Add the batches' counters and `output_bytes` to `counters`."""


def get_metadata(options: JobOptions) -> dict[str, str]:
    """Return the schema metadata for a plan's `options`. A job without a `method` is exact."""
    return {"method": options.to_json().get("method", "exact")}


def _split_extensions(name: str) -> tuple[str, Callable[[memoryview], bytes] | None]:
    """Return the format's extension, and the compressor that a further extension selects."""
    path = Path(name.lower())
    compress = COMPRESSORS.get(path.suffix)
    return (Path(path.stem) if compress else path).suffix, compress


def validate_output_name(name: str, joined_key: bool = False) -> None:
    """Refuse a `name` whose extension implies a format that would not be written."""
    extension, compress = _split_extensions(name)
    if UNSUPPORTED_EXTENSIONS.fullmatch(extension) or (extension == ".parquet" and compress):
        raise Refusal(
            f"cannot write {name}: the formats are .parquet, and .tsv, .csv and .jsonl, to which "
            f"{', '.join(COMPRESSORS)} may be added"
        )
    if joined_key and (extension in DIALECTS or extension == ".parquet"):
        raise Refusal(f"{format_option_name('joined_key')} applies only to TSV, not to {name}")


def make_writer(
    name: str,
    columns: Columns,
    id_types: Mapping[ColumnKind, Any],
    joined_key: bool = False,
    metadata: Mapping[str, str] | None = None,
) -> Writer:
    """Return the writer for the extension of `name`, by default TSV. Parquet stores `metadata`."""
    validate_output_name(name, joined_key)
    extension, compress = _split_extensions(name)
    if extension == ".parquet":
        from incommon.formats.writers.arrow import ArrowWriter

        return ArrowWriter(columns, id_types, metadata)
    advice = f"{format_options(output='rows.parquet')} can, and so can .jsonl"
    dialect = DIALECTS.get(extension, JOINED_KEY if joined_key else TSV)
    return TextWriter(columns, advice, dialect, compress)


def make_part_writer(
    columns: Columns, output_format: str, options: JobOptions | None = None
) -> Writer:
    """Return the writer for the parts of a day's output. Parquet names the method of `options`."""
    if output_format == "parquet":
        metadata = get_metadata(options) if options else None
        return make_writer(format_part_name(0, output_format), columns, {}, metadata=metadata)
    return TextWriter(columns, f"With {format_options(output_format='parquet')}, the output can")


def is_stream(name: str) -> bool:
    """Return whether `name` is standard output, a device or a pipe, which must not be replaced."""
    return name == STANDARD_OUTPUT or (Path(name).exists() and not Path(name).is_file())


def delete_output(name: str) -> None:
    """Delete the file or S3 object `name`, if there is one."""
    if not is_url(name):
        if Path(name).is_file():
            Path(name).unlink()
    elif (entry := (s3 := _connect_to_s3(name)).stat("")) and not entry.is_directory:
        s3.delete_file("")


def is_same_file(output: str, input_name: str) -> bool:
    if is_url(output):
        return output == input_name
    path = Path(output)
    return path.is_file() and Path(input_name).exists() and path.samefile(input_name)


def _connect_to_s3(url: str) -> S3Prefix:
    from incommon.storage.s3 import SCHEME, S3Prefix  # It loads pyarrow.

    if not url.startswith(SCHEME) or url.endswith("/"):
        raise Refusal(f"cannot write {url}: expected a file, or s3://BUCKET/KEY")
    return S3Prefix.connect(url)


@contextmanager
def open_output(name: str) -> Iterator[BinaryIO]:
    """Open `name` for writing. A file is replaced atomically, and keeps its permissions."""
    if name == STANDARD_OUTPUT:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if is_url(name):
        with _connect_to_s3(name).open_upload("") as upload:
            yield upload
        return
    target = Path(name).resolve()
    if not target.parent.is_dir():
        raise Refusal(f"cannot write {name}: there is no directory {target.parent}")
    mode = target.stat().st_mode & 0o777 if target.exists() else FILE_MODE
    try:
        with (
            Path(name).open("wb")
            if is_stream(name)
            else open_atomic_writer(target, mode, False) as file
        ):
            yield file
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and not error.filename:
            error.filename = name  # a failed write does not name its file
        raise
