"""Choosing the parser of a text file, or refusing it with settings that are verified to work."""

import re
from collections.abc import Iterator
from dataclasses import replace

from incommon.config.option_style import format_options
from incommon.config.reading import ReadOptions
from incommon.errors import Refusal, join_truncated
from incommon.formats.parsers.chunks import Chunk, ChunkGroup, count_lines
from incommon.formats.parsers.column_selection import validate_no_row_conditions
from incommon.formats.parsers.results import (
    REDACTED,
    SUGGESTIONS_HEADING,
    AmbiguousIdError,
    Suggestion,
    quote_text,
)
from incommon.formats.parsers.set_lines import SetLineParser
from incommon.formats.parsers.text import TextParser, supports_quoting
from incommon.formats.sniffing.ambiguity import AmbiguousFormatError
from incommon.formats.sniffing.file_formats import validate_text_format
from incommon.formats.sniffing.heuristics import check_plain_log
from incommon.formats.sniffing.line_sample import SAMPLE_LINES, LineSample, is_majority
from incommon.sets.collection import SetCollection

MAX_TRIALS = 4  # of one suggestion, each of which may reveal a further ambiguity
PREVIEW_OWNERS, PREVIEW_ITEMS = 2, 5


def detect_parser(chunk: Chunk, read_options: ReadOptions, redact_lines: bool) -> TextParser | None:
    """Return the parser for the file that starts with `chunk`, or None if `chunk` has no data.

    If `redact_lines` is true, a Refusal quotes neither the line nor any id.
    """
    try:
        return _select_parser(LineSample(chunk, read_options))
    except AmbiguousFormatError as error:
        text = REDACTED if redact_lines else quote_text(error.line.text)
        previews: dict[str, str] = {}
        for suggestion in error.suggestions:
            previews.update(_verify_suggestion(chunk, read_options, suggestion, redact_lines))
        lines = [f"{chunk.source}, line {error.line.number}: {error.cause}: {text}"]
        lines += [SUGGESTIONS_HEADING] if previews else []
        lines += (f"  {options}\n      {preview}" for options, preview in previews.items())
        raise Refusal("\n".join(lines)) from None


def _verify_suggestion(
    chunk: Chunk, read_options: ReadOptions, suggestion: Suggestion, redact_lines: bool
) -> Iterator[tuple[str, str]]:
    """Parse `chunk` as suggested. If that works, yield all options needed and a preview."""
    interpretations, settings = [suggestion.interpretation], dict(suggestion.settings)
    for _ in range(MAX_TRIALS):
        try:
            options = replace(read_options, **settings, max_bad_lines=SAMPLE_LINES)  # type: ignore[arg-type]
            data = chunk.skip_lines(options.skip_lines)
            if (parser := _select_parser(LineSample(data, options))) is None:
                return
            group = ChunkGroup([next(parser.align_chunks(iter([data])))])
            sets, counters, bad_lines, _ = parser.parse(group)
        except (AmbiguousFormatError, AmbiguousIdError) as error:
            for interpretation, further_settings in error.suggestions[:1]:
                interpretations.append(interpretation)
                settings |= further_settings
            continue
        except Refusal:
            return
        if len(bad_lines) > read_options.max_bad_lines:
            interpretations.append(f"bad lines such as line {min(bad_lines).line} are skipped")
            settings["max_bad_lines"] = len(bad_lines)
        has_links = len(sets.item_codes.values) or counters["filtered_rows"]
        if has_links and len(bad_lines) <= min(max(count_lines(chunk.text) // 20, 1), SAMPLE_LINES):
            owners = range(0 if redact_lines else min(len(sets), PREVIEW_OWNERS))
            lines = [f"if {', and '.join(interpretations)}"]
            lines += (_describe_set(sets, owner) for owner in owners)
            yield format_options(**settings), "\n      ".join(lines)
        return


def _describe_set(sets: SetCollection, owner_index: int) -> str:
    codes = sets.item_codes.get_list(owner_index)[: PREVIEW_ITEMS + 1]
    items = join_truncated([quote_text(sets.items.get_string(c)) for c in codes], PREVIEW_ITEMS)
    return f"{quote_text(sets.owners.get_string(owner_index))} has {items or 'no items'}"


def _select_parser(sample: LineSample) -> TextParser | None:
    if not sample.lines:
        return None
    validate_text_format(sample.chunk)
    options = sample.read_options
    is_json = is_majority(re.match(r'\s*\{\s*["}]', line.text) for line in sample.lines[:20])
    has_columns = options.has_id_columns or (options.columns is None and options.list_separator)
    if is_json or options.layout == "matrix" or (options.layout is None and has_columns):
        from incommon.formats.sniffing import tables  # A plain log must not import pyarrow.

        return tables.detect_json_parser(sample) if is_json else tables.detect_csv_parser(sample)
    check_plain_log(sample)
    validate_no_row_conditions(sample.chunk.source, options)
    return _make_set_line_parser(sample) if sample.plain_lines else None


def _make_set_line_parser(sample: LineSample) -> SetLineParser:
    options, lines, separator = sample.read_options, sample.plain_lines, sample.sets.separator
    is_csv = options.field_separator is not None or (
        separator is not None and not is_majority("\t" in line.text.strip() for line in lines)
    )
    has_phrases = any(" " in row.cells[0] for row in sample.sets.rows if len(row.cells) > 1)
    header = next(line for line in sample.lines if line.number == lines[0].number)  # untruncated
    return SetLineParser(
        options,
        separator,
        header.text.encode() if options.header else None,
        has_quoting=(is_csv or sample.is_always_quoted) and supports_quoting(separator or " "),
        allows_lone_phrases=bool(options.delimiter) or options.layout == "baskets" or has_phrases,
    )
