"""Tables as downloads, in constant memory. There is no CSV: a spreadsheet would run `=A1`."""

import json
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any, Literal

from fastapi.responses import StreamingResponse
from xlsxwriter import Workbook

from incommon.algorithms.answers.models import IdList
from incommon.errors import IncommonError
from incommon.lookup.exports import Table

FileFormat = Literal["xlsx", "jsonl"]
MEDIA_TYPES = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "jsonl": "application/jsonl",
}
MAX_SHEET_ROWS = (1 << 20) - 1  # below the header
MAX_CELL_CHARACTERS = 32_767
MAX_TITLE_CHARACTERS = 31  # of a sheet, whose title may contain a label
CHUNK_BYTES = 1 << 20
CHUNK_ROWS = 1 << 12


def stream_tables(
    name: str, file_format: FileFormat, tables: Generator[Table]
) -> StreamingResponse:
    """Respond with a workbook of all `tables`, or with the JSON lines of the only one.

    The first chunk is produced now, so that an early error gets its own status code.
    """
    chunks = (_encode_workbook if file_format == "xlsx" else _encode_json_lines)(tables)
    headers = {"Content-Disposition": f'attachment; filename="{name}.{file_format}"'}
    content = chain([next(chunks, b"")], chunks)
    return StreamingResponse(content, headers=headers, media_type=MEDIA_TYPES[file_format])


def _encode_json_lines(tables: Generator[Table]) -> Iterator[bytes]:
    encode, has_started = json.JSONEncoder(ensure_ascii=False).encode, False
    try:
        with closing(tables):
            for table in tables:
                for rows in batched(table.rows, CHUNK_ROWS, strict=False):
                    records = (dict(zip(table.columns, row, strict=True)) for row in rows)
                    has_started = True
                    yield "".join(f"{encode(record)}\n" for record in records).encode()
    except (IncommonError, OSError, ValueError) as error:
        # The status has been sent, and a proxy may end the truncated response normally.
        if has_started:
            yield encode({"error": f"this download is incomplete: {error}"}).encode() + b"\n"
        raise


def _encode_workbook(tables: Generator[Table]) -> Iterator[bytes]:
    """Spool the workbook to disk. Its last sheet has the tables' notes, and lists truncations."""
    with tempfile.TemporaryDirectory(prefix="incommon-") as directory, closing(tables):
        path, notes = Path(directory, "download.xlsx"), list[str]()
        options = {"constant_memory": True, "tmpdir": directory, "use_zip64": True}
        with Workbook(path, options) as workbook:
            for table in tables:
                notes += table.notes + _write_sheet(workbook, table)
            if notes:
                _write_sheet(workbook, Table("Notes", ["note"], zip(notes)), column_width=120)
                if any(note.startswith("INCOMPLETE") for note in notes):
                    workbook.worksheets()[-1].activate()
        with path.open("rb") as file:
            yield from iter(partial(file.read, CHUNK_BYTES), b"")


def _write_sheet(workbook: Any, table: Table, column_width: int = 20) -> list[str]:
    """Return a note for each limit of the format that the table exceeds."""
    sheet = workbook.add_worksheet(table.title[:MAX_TITLE_CHARACTERS])
    text_format = workbook.add_format({"num_format": "@"})
    sheet.set_column(0, len(table.columns), column_width)
    rows, notes, has_truncated_cells = iter(table.rows), [], False
    for row_index, row in enumerate(chain([table.columns], islice(rows, MAX_SHEET_ROWS))):
        for column_index, value in enumerate(row):
            if isinstance(value, list | IdList):
                value, is_complete = _format_ids(value)
                has_truncated_cells |= not is_complete
            if isinstance(value, str):
                sheet.write_string(row_index, column_index, value, text_format)
            elif value is not None:
                sheet.write_number(row_index, column_index, value)
    if next(rows, None) is not None:
        notes.append(
            f"INCOMPLETE: the sheet {table.title} ends at the format's limit of "
            f"{MAX_SHEET_ROWS:,} rows. The download as JSON lines has all rows."
        )
    if has_truncated_cells:
        notes.append(
            f"Some lists in the sheet {table.title} end with the number of omitted ids. A cell "
            f"holds {MAX_CELL_CHARACTERS:,} characters. The rows as JSON lines have whole lists."
        )
    return notes


def _format_ids(ids: list[str] | IdList) -> tuple[str, bool]:
    """Return one id per line, as many as fit in a cell, and whether those are all."""
    count, listed = (ids.count, ids.listed) if isinstance(ids, IdList) else (len(ids), ids)
    text = "\n".join(listed)
    if len(listed) == count and _count_code_units(text) <= MAX_CELL_CHARACTERS:
        return text, True
    kept, capacity = [], MAX_CELL_CHARACTERS - len(f"(and {count:,} more)")
    for id in listed:
        if (capacity := capacity - _count_code_units(id) - 1) < 0:
            break
        kept.append(id)
    return "\n".join([*kept, f"(and {count - len(kept):,} more)"]), False


def _count_code_units(text: str) -> int:
    """Spreadsheets measure text in UTF-16."""
    return len(text.encode("utf-16-le")) // 2
