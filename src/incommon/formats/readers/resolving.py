"""Converting the format detected in a sample file into explicit settings."""

from dataclasses import replace

from incommon.config.reading import ReadOptions, format_separator
from incommon.errors import Refusal
from incommon.formats.parsers.chunks import ChunkGroup
from incommon.formats.parsers.column_selection import get_row_conditions
from incommon.formats.parsers.delimited import CsvParser
from incommon.formats.parsers.json_lines import JsonLinesParser
from incommon.formats.parsers.matrix import MatrixParser
from incommon.formats.parsers.results import ParseResult
from incommon.formats.parsers.rows import RowParser
from incommon.formats.parsers.set_lines import SetLineParser
from incommon.formats.readers.files import FileScanner, TextWork
from incommon.formats.readers.reader import FileSource
from incommon.formats.readers.report import ReadReport
from incommon.formats.readers.typed_tables import BatchTask
from incommon.formats.sniffing.layout import detect_parser
from incommon.sets.collection import merge_sets


def resolve_read_options(source: FileSource, read_options: ReadOptions) -> ReadOptions:
    """Return `read_options` with each setting that is detected from `source` made explicit.

    Raises the Refusal that reading the start of `source` would, such as one that suggests options.
    """
    # The sample need not be in a partition that `where` selects.
    row_conditions = tuple(map(str, get_row_conditions(source.name, read_options)))
    report = ReadReport(replace(read_options, where=row_conditions))
    with source.open() as stream:
        work = next(FileScanner(report).scan_file(source.name, stream), None)
    report.validate_bad_lines()
    if not isinstance(work, TextWork | BatchTask):
        raise Refusal(f"{source.name}: the file has no row from which to detect its format")
    result = work.parser.parse(ChunkGroup([work.chunk])) if isinstance(work, TextWork) else work()
    report.record_bad_lines(sorted(result.bad_lines))
    report.validate_bad_lines()
    if isinstance(work, BatchTask):
        return _resolve_item_delimiter(work.parser, read_options)
    match parser := work.parser:
        case CsvParser():
            return replace(
                _resolve_item_delimiter(parser.batch_parser, read_options),
                columns=read_options.columns or (None if read_options.layout else ("1", "2")),
                delimiter=_format_delimiter(parser.separator),
                header=parser.header is not None,
            )
        case JsonLinesParser():
            return _resolve_item_delimiter(parser.batch_parser, read_options)
    assert isinstance(parser, SetLineParser)
    explicit = replace(
        read_options,
        columns=None,
        layout=read_options.layout or "sets",
        header=parser.header is not None,
        comments=read_options.comments is not False,
        null=read_options.null or ("\\N",),
    )
    group, expected = ChunkGroup([work.chunk]), _to_comparable(result)
    # An explicit `whitespace` has no quoting, so quoted fields need a single separator.
    for separator in "\t " if parser.has_quoting and not parser.separator else [parser.separator]:
        candidate = replace(explicit, delimiter=_format_delimiter(separator))
        other = detect_parser(work.chunk, candidate, redact_lines=False)
        if other and _to_comparable(other.parse(group)) == expected:
            return candidate
    # The file mixes quoting and separators in a way that no value of `delimiter` describes.
    return explicit


def _format_delimiter(separator: str | None) -> str:
    return "whitespace" if separator is None else format_separator(separator)


def _resolve_item_delimiter(parser: RowParser | MatrixParser, options: ReadOptions) -> ReadOptions:
    owner, item = parser.id_parser.owner, parser.id_parser.item
    if isinstance(parser, MatrixParser) or owner.is_bracketed or item.separator:
        return options
    return replace(options, item_delimiter="brackets" if item.is_bracketed else "none")


def _to_comparable(result: ParseResult) -> tuple[object, ...]:
    """Return a value that is equal for two results exactly if their sets and bad lines are."""
    sets = merge_sets([result.sets])
    texts = [list(map(ids.get_string, range(ids.size))) for ids in (sets.owners, sets.items)]
    return result.bad_lines, texts, [array.tobytes() for array in sets.item_codes]
