"""Skewed inputs: cost estimates, refusals and their remedies, and peak memory."""

import re
import shlex
import tracemalloc

import pytest

from incommon.cli.main import main
from incommon.config_loader import make_settings
from incommon.engines.planner import LOCAL_LIMITS
from incommon.errors import Refusal
from incommon.jobs import Job
from tests.support.algorithms import create_staged_run, format_set_lines, generate_set_lines
from tests.support.joins import compute_rows, generate_near_duplicates, get_refusal

INPUTS = {
    "duplicates": lambda: generate_near_duplicates(1000, 0),
    "near-duplicates": lambda: generate_near_duplicates(1000, 1),
    "one-item sets": lambda: generate_set_lines(2000) + [(f"new{n}", ["a"]) for n in range(900)],
    "mixed": lambda: generate_set_lines(900),
}


def test_duplicates_exceed_the_default_row_limit_without_top_k(tmp_path, capsys):
    lines = generate_near_duplicates(60_000, 0)
    message = get_refusal(tmp_path, capsys, "similar", lines)
    assert all(part in message for part in ("--max-rows", "owners are similar to u", "--top-k"))
    rows = compute_rows("similar", lines, top_k=2)
    assert len(rows) == 120_000
    assert rows[:3] == ["0.000000\tu0\tu1", "0.000000\tu0\tu10", "0.000000\tu1\tu0"]


def test_near_duplicates_exceed_the_default_comparison_limit(tmp_path, capsys):
    lines = generate_near_duplicates(60_000, 1)
    message = get_refusal(tmp_path, capsys, "similar", lines, "--top-k=10", "--method=minhash")
    assert all(part in message for part in ("--max-comparisons", "common0 (100%", "--ignore"))
    assert "--top-k" not in get_refusal(tmp_path, capsys, "similar", lines, "--method=minhash")


@pytest.mark.parametrize(
    ("command", "name", "limit", "expected_options"),
    [
        ("similar", "duplicates", "max-rows=100000", "top-k ignore-items"),
        ("similar", "near-duplicates", "max-comparisons=1000000", "top-k ignore-items threshold"),
        ("similar", "near-duplicates", "max-rows=3000", "ignore-items threshold"),
        ("similar", "one-item sets", "max-rows=99999", "top-k ignore-items min-items"),
        ("relations", "mixed", "max-rows=20000", "max-items"),
    ],
)
def test_every_remedy_works(tmp_path, capsys, monkeypatch, command, name, limit, expected_options):
    monkeypatch.chdir(tmp_path)
    message = get_refusal(tmp_path, capsys, command, INPUTS[name](), f"--{limit}")
    remedies = re.findall(r"(?m)^  --(\S+) (\S+) (.*)", message)
    assert [remedy[0] for remedy in remedies] == [*expected_options.split(), limit.split("=")[0]]
    for option, value, explanation in remedies:
        (tmp_path / "FILE").write_text(explanation.rpartition(": ")[2].replace(", ", "\n"))
        assert (
            main([command, "log", "-o", "/dev/null", *shlex.split(f"--{limit} --{option} {value}")])
            == 0
        )


def test_a_remedy_in_the_dag_names_the_jobs_setting(tmp_path):
    (tmp_path / "log").write_text(format_set_lines(generate_near_duplicates(300, 0)))
    settings = make_settings(root=str(tmp_path), max_rows=9000)
    with pytest.raises(Refusal, match="\n  similar_users_top_k = 10 ") as refusal:
        create_staged_run(settings, Job.SIMILAR_USERS, tmp_path / "log")
    assert "--" not in str(refusal.value).replace(str(tmp_path), "")


def test_one_long_id_does_not_size_the_buffer_of_every_row(tmp_path):
    lines = [(f"p{n}", ["0popular", *(f"{n}.{k}" for k in range(15))]) for n in range(5000)]
    (tmp_path / "log").write_text(format_set_lines([*lines, ("x" * 4096, ["y" * 4096, "z"])]))
    arguments = ["relations", str(tmp_path / "log"), "-o", "/dev/null"]
    main(arguments)  # loads the kernels
    tracemalloc.start()
    try:
        assert main(arguments) == 0
        assert tracemalloc.get_traced_memory()[1] < 150e6  # 75,000 rows of that length are 900 MB
    finally:
        tracemalloc.stop()


def test_a_refusal_names_the_largest_owner(tmp_path, capsys):
    lines = [("p1", ["a", "b"]), ("everything", list(map(str, range(100_000))))]
    assert "everything (100,000)" in get_refusal(tmp_path, capsys, "relations", lines)
    assert compute_rows("relations", lines, max_items=1000) == ["a\tb\tp1"]


def test_the_row_estimate_is_within_a_factor_of_two(tmp_path, capsys):
    lines = generate_set_lines(30_000)
    row_count = len(compute_rows("similar", lines))
    assert compute_rows("similar", lines, max_rows=2 * row_count)
    message = get_refusal(tmp_path, capsys, "similar", lines, "--max-rows", row_count // 2)
    assert "--max-rows" in message


@pytest.mark.parametrize("limit", LOCAL_LIMITS)
def test_input_above_the_local_limits_suggests_hadoop(tmp_path, capsys, monkeypatch, limit):
    monkeypatch.setitem(LOCAL_LIMITS, limit, 10)
    message = get_refusal(tmp_path, capsys, "similar", generate_near_duplicates(11, 1))
    assert f"more than 10 {limit}" in message
    assert "Hadoop" in message
