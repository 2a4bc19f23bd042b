"""The rows of `relations` against brute force."""

from hypothesis import example, given
from hypothesis import strategies as st

from tests.support import oracles
from tests.support.algorithms import compute_command_rows, format_set_lines, generate_set_lines
from tests.support.joins import compute_rows, set_lines
from tests.support.readers import set_default_chunk_bytes


@given(set_lines, st.integers(1, 3))
@example([("a", ["1", "23"]), ("7", ["12", "3"])], 1)
def test_every_pair_is_found(lines, min_common):
    expected = oracles.make_relation_rows(oracles.merge_lines(lines), min_common)
    assert compute_rows("relations", lines, min_common=min_common) == expected


def test_rows_do_not_depend_on_buffer_sizes(monkeypatch):
    set_default_chunk_bytes(monkeypatch, 500)
    for name, size in {
        "incommon.sets.aggregator.SORT_BATCH_LINKS": 30,
        "incommon.sets.aggregator.MAX_SLAB_LINKS": 200,
        "incommon.formats.writers.text.CHUNK_BYTES": 20,
        "incommon.algorithms.relations.computation.BATCH_ROWS": 50,
    }.items():
        monkeypatch.setattr(name, size)
    lines = generate_set_lines(900)
    assert compute_rows("relations", lines) == oracles.make_relation_rows(
        oracles.merge_lines(lines)
    )


def test_worked_example_of_five_pictures(tmp_path):
    links = {"1": "2345", "2": "1345", "3": "125", "4": "125", "5": "1234"}
    text = format_set_lines((f"pic_00{key}", [f"pic_00{n}" for n in links[key]]) for key in links)
    rows = [row.replace("pic_00", "") for row in compute_command_rows(tmp_path, "relations", text)]
    expected = (
        "1 2 3,4,5|1 3 2,5|1 4 2,5|1 5 2,3,4|2 3 1,5|2 4 1,5|2 5 1,3,4|3 4 1,2,5|3 5 1,2|4 5 1,2"
    )
    assert rows == expected.replace(" ", "\t").split("|")
    joined_rows = compute_command_rows(tmp_path, "relations", text, "--joined-key")
    assert joined_rows[0] == "pic_001pic_002\tpic_003,pic_004,pic_005"
