"""`against`: the join of two inputs, whose owners may be row numbers."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import incommon
from incommon.algorithms import similar
from tests.support import oracles
from tests.support.algorithms import compute_command_rows, format_set_lines, generate_set_lines
from tests.support.joins import (
    compute_rows,
    force_search,
    generate_near_duplicates,
    get_refusal,
    set_lines,
    set_tuning,
    thresholds,
    top_ks,
)

LINES = generate_set_lines(500)
FIRST, SECOND = np.random.default_rng(0).random((2, 12, 6)) < 0.5
SECOND[:4] = FIRST[:4]


def compute_expected_rows(first, second, threshold, top_k, score=oracles.compute_jaccard_scores):
    """Self-join both inputs with a prefix on each id, and keep the rows from `<` to `>`."""
    sides = (("<", first), (">", second))
    lines = ((prefix + owner, items) for prefix, lines in sides for owner, items in lines)
    scores = score(oracles.merge_lines(lines))
    scores = {(a, b): scores[a, b] for a, b in scores if a[0] != b[0] and a[1:] != b[1:]}
    rows = oracles.make_similar_rows(scores, threshold, top_k)
    return sorted(row.replace("\t<", "\t").replace("\t>", "\t") for row in rows if row[9] == "<")


@given(set_lines, set_lines, thresholds, top_ks, st.sampled_from([None, "0.999999999"]))
def test_small_inputs(first, second, threshold, top_k, recall):
    rows = compute_rows("similar", first, second, threshold=threshold, top_k=top_k, recall=recall)
    assert rows == compute_expected_rows(first, second, threshold, top_k)


@pytest.mark.parametrize("top_k", [None, 2])
@pytest.mark.parametrize("is_first_small", [True, False])
def test_a_small_input_prefilters_a_large_one(monkeypatch, is_first_small, top_k):
    set_tuning(monkeypatch, similar.ALGORITHM, prefix_batch_links=500)
    small = LINES[:20] + [(f"new{owner}", items[1:]) for owner, items in LINES[:20]]
    first, second = (small, LINES) if is_first_small else (LINES, small)
    rows = compute_rows("similar", first, second, threshold=0.5, top_k=top_k)
    assert rows == compute_expected_rows(first, second, "0.5", top_k)


def test_the_method_estimate():
    first, second = LINES[:200], LINES[150:]
    score = partial(oracles.compute_minhash_estimates, row_count=15)
    rows = compute_rows("similar", first, second, method="estimate")
    assert rows == compute_expected_rows(first, second, "0.7", None, score)


def test_the_top_k_search(monkeypatch):
    force_search(monkeypatch, similar.ALGORITHM)
    first, second = LINES[:200], LINES[150:]
    rows = compute_rows("similar", first, second, threshold=0.1, top_k=3)
    assert rows == compute_expected_rows(first, second, "0.1", 3)


def test_a_cluster_of_near_duplicates_is_refused_without_top_k(tmp_path, capsys):
    small, large = generate_near_duplicates(40, 1), generate_near_duplicates(3000, 1)
    (tmp_path / "large").write_text(format_set_lines(large))
    arguments = "--against", tmp_path / "large", "--max-rows=99999"
    assert "--top-k 10" in get_refusal(tmp_path, capsys, "similar", small, *arguments)
    assert len(compute_rows("similar", small, large, max_rows=99999, top_k=10)) == 400
    assert len(compute_rows("similar", small, large)) == 40 * 2999


def test_the_call_does_not_pair_an_id_with_itself():
    table = incommon.similar({1: [7, 8], 2: [7, 8]}, against={2: [7, 8], 3: [9]})
    assert table.to_pydict() == {"distance": [0.0], "user_a": [1], "user_b": [2]}


def get_pairs(table):
    names = ("id", "other") if "id" in table.column_names else ("user_a", "user_b")
    return set(zip(*(table[name].to_pylist() for name in names), strict=True))


def compute_pairs(first, second, threshold):
    return {
        (i, j)
        for i, row in enumerate(first)
        for j, other in enumerate(second)
        if (row & other).any() and (row & other).sum() / (row | other).sum() >= threshold
    }


@pytest.mark.parametrize("uses_search", [False, True])
def test_similar_pairs_equal_row_numbers_of_sparse_matrices(monkeypatch, uses_search):
    if uses_search:
        force_search(monkeypatch, similar.ALGORITHM)
    table = incommon.similar(
        csr_array(FIRST),
        against=csr_array(SECOND),
        threshold=0.5,
        top_k=12 if uses_search else None,
    )
    assert get_pairs(table) == compute_pairs(FIRST, SECOND, 0.5) >= {(0, 0)}


def test_nearest_pairs_equal_row_or_column_numbers_of_sparse_matrices():
    expected = compute_pairs(FIRST, SECOND, 0)
    rows = incommon.nearest(csr_array(FIRST), against=csr_array(SECOND), top_k=12)
    columns = incommon.nearest(
        csr_array(FIRST.T), against=csr_array(SECOND.T), top_k=12, of="items"
    )
    assert get_pairs(rows) == get_pairs(columns) == expected


def test_a_row_number_is_not_the_owner_with_that_id():
    assert get_pairs(incommon.similar({0: [0, 1]}, against=csr_array([[1, 1]]))) == {(0, 0)}


@pytest.mark.parametrize(
    ("command", "row"), [("similar", "0.000000\t{0}\t{0}"), ("nearest", "{0}\t{0}\t1.000000\t2")]
)
@pytest.mark.parametrize(
    ("layout", "text", "numbers"),
    [("baskets", "a b\nc d\n", (1, 2)), ("matrix", "a,b,c,d,e\n0,1,1,0,0\n0,0,0,1,1\n", (2, 3))],
)
def test_each_file_is_numbered_from_its_own_start(tmp_path, command, row, layout, text, numbers):
    (tmp_path / "other").write_text(text)
    rows = compute_command_rows(
        tmp_path, command, text, "--layout", layout, "--against", tmp_path / "other"
    )
    assert rows == [row.format(number) for number in numbers]


def test_items_are_not_compared_by_unrelated_row_numbers(tmp_path):
    (baskets := tmp_path / "baskets").write_text("a b\nc d\n")
    with pytest.raises(incommon.Refusal, match="row numbers identify no owner"):
        incommon.nearest(baskets, against=baskets, layout="baskets", of="items")
    with pytest.raises(incommon.Refusal, match="row numbers identify no owner"):
        incommon.nearest(csr_array(FIRST), against=csr_array(SECOND[:5]), of="items")


def test_max_bad_lines_covers_both_inputs(tmp_path):
    (log := tmp_path / "log").write_text("ann a b\nbob a b\ncat \0\n")
    with pytest.raises(incommon.Refusal, match="max_bad_lines"):
        incommon.similar(log, against=log, max_bad_lines=1)
    incommon.similar(log, against=log, max_bad_lines=2, output=tmp_path / "rows")
    assert len((tmp_path / "rows.bad_lines").read_text().splitlines()) == 2
