"""Each check of `groups`, against an output that is damaged for it."""

import pytest

from incommon.config_loader import make_settings
from incommon.jobs import Job
from incommon.pipeline import steps
from tests.support.algorithms import create_staged_run, format_set_lines
from tests.support.manual_outputs import (
    SMALL_LIMITS,
    assert_checks_pass,
    get_check_failures,
    read_rows,
    write_rows,
)

# Chains of five, in which only adjacent owners are similar.
CHAINS = [(f"{c}{n}", [f"{c}.{n + k}" for k in range(10)]) for c in "abcdef" for n in range(5)]


@pytest.fixture
def run(tmp_path):
    return compute_output(tmp_path)


def compute_output(directory, lines=(*CHAINS, ("alone", ["x"]), ("empty", [])), **values):
    (directory / "log").write_text(format_set_lines(lines))
    settings = make_settings(root=str(directory / "root"), **values)
    run = create_staged_run(settings, Job.USER_GROUPS, directory / "log")
    steps.run_steps(run)
    return run


def simulate_remote_storage(run):
    with run.record_step("set the engine") as manifest:
        manifest.engine = "hadoop"
    return run


def replace_groups(run, *groups):
    """Replace the groups a and b."""
    rows = [row for row in read_rows(run) if row[0] not in ("a0", "b0")]
    rows[:0] = [[group[:2], str(len(group.split())), u] for group in groups for u in group.split()]
    replace_rows(run, rows)


def replace_rows(run, rows):
    write_rows(run, rows)
    with run.record_step("rows") as manifest:
        manifest.counters |= {"parts": 3, "groups": len({row[0] for row in rows})}


A, B = "a0 a1 a2 a3 a4", "b0 b1 b2 b3 b4"


def test_chains_pass(run, limits):
    replace_groups(run, A, B)
    details = assert_checks_pass(run, **limits)
    assert "each of 6 groups" in details["recomputed"]
    assert "24 of 24" in details["recall"]


@pytest.mark.parametrize(
    ("groups", "check"),
    [
        (["a0 a1", "a2 a3 a4", B], "recall"),
        (["a0 a1 a2 a3", B], "recall"),
        ([B], "recall"),
        ([f"{A} {B}"], "recomputed"),
        ([f"{A} alone", B], "recomputed"),
    ],
    ids=["split", "a member lost", "a group lost", "merged", "an unrelated member"],
)
def test_wrong_members_fail(run, groups, check, limits):
    replace_groups(run, *groups)
    assert list(get_check_failures(run, **limits)) == [check]


@pytest.mark.parametrize(
    ("transform", "check"),
    [
        (lambda group, size, owner: [group, "4", owner], "pairs"),
        (lambda group, size, owner: [group, "6", owner], "pairs"),
        (lambda group, size, owner: [group, "1", owner], "shape"),
        (lambda group, size, owner: ["a1", size, owner], "shape"),
        (lambda group, size, owner: ["a", size, owner], "pairs"),
        (lambda group, size, owner: [group, size, owner.replace("a4", "b4")], "pairs"),
    ],
    ids=["too small", "too large", "under min_size", "not the first", "no member", "in two"],
)
def test_a_wrong_size_or_id_fails(tmp_path, transform, check):
    run = compute_output(tmp_path)
    replace_rows(run, [transform(*row) if row[0] == "a0" else row for row in read_rows(run)])
    assert check in get_check_failures(run)


def test_groups_under_min_size_are_not_missed(tmp_path):
    assert "0 of 0" in assert_checks_pass(compute_output(tmp_path, min_size=6))["recall"]


def test_the_prefix_of_an_output_too_large_to_copy_reveals_a_split(run):
    simulate_remote_storage(run)
    recall = assert_checks_pass(run, max_copied_output_bytes=0)["recall"]
    assert "20 of 20 true pairs, in the first groups" in recall
    replace_groups(run, "a0 a1", "a2 a3 a4", B)
    assert list(get_check_failures(run, max_copied_output_bytes=0)) == ["recall"]


def test_recall_is_checked_only_on_recall_prefix_bytes(tmp_path):
    chains = [
        (f"u{chain:03}.{index}", [f"{chain}.{index + offset}" for offset in range(10)])
        for chain in range(100)
        for index in range(5)
    ]
    run = simulate_remote_storage(compute_output(tmp_path, chains))
    # A group has 5 rows of 16 bytes and 4 true pairs, so 3,000 bytes end inside the 38th group.
    assert (
        "148 of 148 true pairs, in the first groups"
        in assert_checks_pass(run, **SMALL_LIMITS)["recall"]
    )
