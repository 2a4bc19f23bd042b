"""`_summary.jsonl`: one JSON line for each group, by descending score and then by id."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from incommon.formats.results import read_line_blocks
from incommon.storage.contract import Storage

SUMMARY_FILE = "_summary.jsonl"


class SummaryRow(NamedTuple):
    """The field names are the stored keys."""

    group_id: str
    size: int
    score: float
    core_share: float
    core_items: list[str]


def read_summary_rows(
    storage: Storage, directory: str, limit: int | None = None
) -> Iterator[SummaryRow]:
    with storage.open(f"{directory}/{SUMMARY_FILE}") as stream:
        for line in islice(stream, limit):
            yield SummaryRow(**json.loads(line))


def find_summary_row(storage: Storage, directory: str, group_id: str) -> tuple[int, SummaryRow]:
    """Return the group's rank, from 1, and its row. Raise ValueError if it has none."""
    # A quote inside an id is escaped, so this matches only at the start of a line.
    prefix = b'{"group_id":%b,' % json.dumps(group_id, ensure_ascii=False).encode()
    rank = 1
    for block in read_line_blocks(storage, f"{directory}/{SUMMARY_FILE}"):
        if (start := block.find(prefix)) >= 0:
            line = block[start : block.index(b"\n", start)]
            return rank + block.count(b"\n", 0, start), SummaryRow(**json.loads(line))
        rank += block.count(b"\n")
    raise ValueError(f"{SUMMARY_FILE} lacks the group {group_id!r}")
