"""Detecting a file's format from its content, and refusing unsupported formats by name."""

import re

from incommon.config.option_style import format_options
from incommon.errors import Refusal
from incommon.formats.parsers.chunks import Chunk

MAGIC_BYTES = 512
# These need a seekable stream, because their metadata is at the end.
SEEKABLE_FORMATS = {"Parquet": rb"PAR1\x15", "ORC": rb"ORC.*\0", "zip": rb"PK(\x03\x04|\x05\x06)"}
EXPORT_ADVICE = "Save the table as CSV, JSON lines or Parquet"
EXTRACT_ADVICE = "Extract it first"
HADOOP_ADVICE = "Pipe it in with `hadoop fs -text`"
UNSUPPORTED_BINARY_FORMATS = {
    rb"\xd0\xcf\x11\xe0": ("an Excel workbook (xls)", EXPORT_ADVICE),
    rb"Obj\x01.*avro": ("an Avro file", EXPORT_ADVICE),
    rb"SEQ[\x04-\x06].*org\.": ("a Hadoop SequenceFile", HADOOP_ADVICE),
    rb"ARROW1\0|\xff{4}..\0\0": ("an Arrow or Feather file", EXPORT_ADVICE),
    rb"PARE": ("an encrypted Parquet file", EXPORT_ADVICE),
    rb"SQLite format 3\0": ("an SQLite database", EXPORT_ADVICE),
    rb"\x93NUMPY|\x80[\x02-\x05]|\x89HDF|MATLAB \d.*\0|RD[X][23]\n|X\n\0": (
        "data saved by NumPy, pickle, HDF5, MATLAB or R",
        EXPORT_ADVICE,
    ),
    rb"\x78\x9c": ("a zlib stream, such as Hadoop's .deflate", HADOOP_ADVICE),
    rb"(\0[\0-\x08]..){2}[^\0]": (
        "compressed in blocks, as Hadoop's .snappy and .lz4 are",
        HADOOP_ADVICE,
    ),
    rb".{257}ustar[\0 ]": ("a tar archive", EXTRACT_ADVICE),
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|\x89LZO|\xff\x06\0\0sNaPpY": (
        "compressed with 7z, RAR, LZ4, LZO or Snappy",
        EXTRACT_ADVICE,
    ),
}
UNSUPPORTED_TEXT_FORMATS = {
    rb"%%MatrixMarket": (
        "a Matrix Market file",
        "In Python, pass scipy.io.mmread(FILE) instead, or save the pairs as CSV",
    ),
    rb"(?i:@relation\s.*\n\s*@attribute\s)": ("an ARFF file", EXPORT_ADVICE),
    rb"(\d+ )+-1 [-\d ]*-2\s*\n": ("an SPMF file of sequences", "Remove each -1 and -2"),
    rb"([^\n]*\|[^\n]*\n)?[-+]*--\+--[-+]*\r?\n": (
        "the aligned output of psql or another SQL shell",
        "Export the query as CSV, as `psql --csv` does",
    ),
    rb"<\?xml|(?i:<!doctype html|<html)": ("an XML or HTML page", EXPORT_ADVICE),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch its data with `git lfs pull`"),
    rb"""\[\s*[\[{]\s*["\d]|\[\s*\{\s*\n|\{\s*\n\s*"|\{\s*"[^"\n]*":\s*\[[^\n]*\]\}\s*\Z""": (
        "one JSON document",
        "Write one object on each line, as `jq -c '.[]'` does for an array",
    ),
}
SPMF_PREAMBLE = re.compile(rb"(?:@(?:CONVERTED_FROM_\w+|ITEM=\d+=)[^\n]*\n)+")


def detect_binary_format(name: str, prefix: bytes) -> str | None:
    """Return Parquet, ORC or zip, or None if `prefix` may be text. Refuses other binary formats."""
    prefix = prefix[:MAGIC_BYTES]
    if not re.search(rb"[\0\x02-\x08\x0e-\x1a\x80-\xff]", prefix):
        return None
    _validate_format(name, prefix, UNSUPPORTED_BINARY_FORMATS)
    return next((f for f, magic in SEEKABLE_FORMATS.items() if re.match(magic, prefix, re.S)), None)


def validate_text_format(chunk: Chunk) -> None:
    """Refuse the file that starts with `chunk` if it is in an unsupported text format."""
    location = f"{chunk.source}, line {chunk.first_line}"
    if preamble := SPMF_PREAMBLE.match(chunk.text):
        line_count = chunk.slice_from(preamble.end()).first_line - 1
        options = format_options(skip_lines=line_count, layout="baskets")
        advice = f"To read its baskets, with numbers instead of item names:\n  {options}"
        raise make_format_refusal(location, "an SPMF file", advice)
    _validate_format(location, chunk.text[: 1 << 16], UNSUPPORTED_TEXT_FORMATS)


def make_format_refusal(location: str, description: str, advice: str) -> Refusal:
    return Refusal(f"{location}: this is {description}, which is not supported. {advice}")


def _validate_format(location: str, prefix: bytes, formats: dict[bytes, tuple[str, str]]) -> None:
    for pattern, (description, advice) in formats.items():
        if re.match(pattern, prefix, re.DOTALL):
            raise make_format_refusal(location, description, advice)
