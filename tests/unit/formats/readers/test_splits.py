"""Reading a Parquet or ORC file in ranges of row groups."""

import io
from functools import partial
from itertools import pairwise

import pyarrow as pa
import pytest

from incommon.config.reading import ReadOptions
from incommon.formats.readers.reader import FileSource, InputReader
from incommon.formats.readers.report import ReadReport
from incommon.formats.readers.splits import RowGroupSplit, list_row_groups
from incommon.sets.collection import merge_sets
from tests.support.event_tables import make_events, read_table, write_orc, write_parquet
from tests.support.readers import to_dict

EVENTS = make_events()


def read_in_splits(data, read_options, boundaries):
    """Read each range with its own reader, as mappers do. Return the sets and merged report."""
    report, partial_sets = ReadReport(read_options), []
    for start, stop in pairwise(boundaries):
        reader = InputReader(read_options)
        split = FileSource("the.log", partial(io.BytesIO, data), RowGroupSplit(start, stop))
        partial_sets += reader.read_partial_input([split])
        report.merge_report(reader.report, 0)
    return to_dict(merge_sets(partial_sets)), report


@pytest.mark.parametrize("where", [(), "day>=2015-03-08,is_paid=true"])
@pytest.mark.parametrize(("write", "group_count"), [(write_parquet, 12), (write_orc, 6)])
def test_splits_add_up_to_the_whole_file(write, group_count, where):
    rows = [*EVENTS[:550], EVENTS[550] | {"app": "a\tb", "is_paid": True}, *EVENTS[551:]]
    data, read_options = write(rows), ReadOptions(columns="user,app", where=where, max_bad_lines=1)
    groups = list_row_groups("the.log", io.BytesIO(data), read_options)
    assert [group.row_count for group in groups] == [600 // group_count] * group_count
    assert 0 < sum(group.byte_count for group in groups) < len(data)
    sets, report = read_in_splits(data, read_options, [0, 1, 3, group_count])
    expected, expected_report = read_table(data, read_options)
    assert (sets, report.counters) == (expected, expected_report.counters)
    assert [bad.line for bad in report.bad_lines] == [551]


def test_every_split_detects_lists_from_the_start_of_the_file():
    data = write_parquet(pa.table({"u": ["u1", "u2"], "i": ["[a, b]", "[c]"]}), row_group_size=1)
    sets, _ = read_in_splits(data, ReadOptions(columns="u,i"), [0, 1, 2])
    assert sets == {"u1": ["a", "b"], "u2": ["c"]}


def test_text_has_no_row_groups():
    assert list_row_groups("the.log", io.BytesIO(b"u1 a\n"), ReadOptions()) is None
