"""The bad lines that a refusal lists."""

import re
from contextlib import suppress

import pytest

from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.readers.report import ReadReport
from tests.support.readers import make_reader, make_source

# The valid line, then bad ones: the parser finds some, and the decoder finds others earlier.
FORMATS = {
    "plain": ({}, b"u1 a\n", [b"u2 secret,b\n", b"u2 secret\xff\n"]),
    "csv": ({"columns": "1,2"}, b"u1,a\n", [b"u2,secret,b\n", b"u2,\0\n", b'u2,"a\tsecret"\n']),
    "json": ({"columns": "u,i"}, b'{"u":1,"i":2}\n', [b"{secret\n", b'{"u":1,"i":0.5}\n']),
}


def make_files(file_format, bad_lines_per_file):
    """Return four sources, and the file name and line number of each of their bad lines."""
    _, valid_line, bad_lines = FORMATS[file_format]
    data = b"".join(
        valid_line * 30 + bad_lines[index % len(bad_lines)] for index in range(bad_lines_per_file)
    )
    names = ["d.log", "c.log", "b.log", "a.log"]
    positions = [(name, 31 * n) for name in names for n in range(1, bad_lines_per_file + 1)]
    return [make_source(data, name) for name in names], positions


def find_positions(refusal):
    return [(name, int(n)) for name, n in re.findall(r"(?m)^(\S+), line (\d+):", str(refusal))]


@pytest.mark.parametrize("bad_lines_per_file", [1, 7, 50])
@pytest.mark.parametrize("file_format", FORMATS)
def test_the_first_twenty_are_listed_in_input_order(tuning, file_format, bad_lines_per_file):
    sources, expected = make_files(file_format, bad_lines_per_file)
    with pytest.raises(Refusal) as raised:
        list(make_reader(tuning, **FORMATS[file_format][0]).read_sets(sources))
    assert find_positions(raised.value) == expected[:20]


@pytest.mark.parametrize("bad_lines_per_file", [1, 7, 50])
def test_merged_reports_list_the_same_lines(bad_lines_per_file):
    sources, expected = make_files("plain", bad_lines_per_file)
    merged = ReadReport(ReadOptions())
    for mapper_source in sources:
        reader = make_reader()
        with suppress(Refusal):
            list(reader.read_partial_input([mapper_source]))
        merged.merge_report(reader.report, 0)
    with pytest.raises(Refusal) as raised:
        merged.validate_bad_lines()
    assert find_positions(raised.value) == expected[:20]


def test_listed_lines_are_redacted_on_request():
    sources, expected = make_files("plain", 2)
    with pytest.raises(Refusal) as raised:
        list(make_reader(redact_lines=True).read_sets(sources))
    assert find_positions(raised.value) == expected
    assert "secret" not in str(raised.value)


def test_reading_stops_once_the_list_is_complete(tuning):
    sources, _ = make_files("plain", 50)
    never_opened = make_source("")._replace(open=lambda: pytest.fail("the last file was opened"))
    with pytest.raises(Refusal, match="first 20"):
        list(make_reader(tuning).read_sets([*sources, never_opened]))


def test_a_bad_line_is_reported_before_a_later_error():
    sources = [make_source("u1 a\nu2 a\nu3 a,b\n", "first"), make_source(b"\x1f\x8b\x08", "second")]
    with pytest.raises(Refusal, match="first, line 3"):
        list(make_reader().read_sets(sources))
