"""Resolved options give the same sets for the sample, and detect nothing from a later file."""

import pytest

from incommon.config.reading import ReadOptions
from incommon.errors import Refusal
from incommon.formats.readers.reader import InputReader
from incommon.formats.readers.resolving import resolve_read_options
from tests.support.readers import make_source, read_sets
from tests.unit.formats.readers import test_set_lines, test_tables

SAMPLES = {f"plain: {name}": (data, {}) for name, data in test_set_lines.PLAIN_FORMATS.items()}
SAMPLES |= test_tables.TABLE_FORMATS


def read_resolved(sample, data, **options):
    return read_sets(
        data, InputReader(resolve_read_options(make_source(sample), ReadOptions(**options)))
    )


@pytest.mark.parametrize("name", SAMPLES)
def test_the_sample_reads_the_same(name):
    data, options = SAMPLES[name]
    assert read_resolved(data, data, **options) == read_sets(data, **options)


@pytest.mark.parametrize(
    ("sample", "options", "later_data", "expected"),
    [
        ("u1 a\tb\n", {}, "user app\nu1 a;b\nu2\ta;c\n", {"user": "app", "u1": "a;b", "u2": "a;c"}),
        ("u1,a\n", {}, "u1,a;b\nu2,c;d\nu3,e;f\n", {"u1": "a;b", "u2": "c;d", "u3": "e;f"}),
        (
            "u1,a\n",
            {"columns": "1,2"},
            'user,item\nu1,"[a, b]"\n',
            {"user": "item", "u1": "[a, b]"},
        ),
        ('u,i\nu1,"[a, b]"\n', {"columns": "u,i"}, "u,i\nu1,[a]\n", {"u1": "a"}),
    ],
)
def test_a_later_file_is_read_as_the_sample_was(sample, options, later_data, expected):
    assert read_resolved(sample, later_data, **options) == {
        o: [item] for o, item in expected.items()
    }


def test_the_sample_may_be_in_a_partition_that_is_not_selected():
    read_options = ReadOptions(columns="1,2", where="kind=install")
    resolved = resolve_read_options(make_source("user;app\nu1;a\n", "kind=view/part"), read_options)
    assert (resolved.delimiter, resolved.header, resolved.where) == (";", True, ("kind=install",))


@pytest.mark.parametrize(("data", "cause"), [("", "no row"), ("u,i\nu1,NA\n", "could be a null")])
def test_a_sample_that_cannot_be_read_is_refused(data, cause):
    with pytest.raises(Refusal, match=cause):
        resolve_read_options(make_source(data), ReadOptions(columns="u,i"))
