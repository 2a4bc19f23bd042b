"""Windows of days and `ignore_owners`, through the steps that the DAG's tasks call."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from incommon.config_loader import load_settings, make_settings
from incommon.errors import Refusal
from incommon.formats.staged_sets import StagedSets
from incommon.pipeline import window_builder
from incommon.pipeline.inbox import DeadlineExceededError, PendingInput
from incommon.pipeline.window import poll_window
from tests.support.algorithms import compute_command_rows
from tests.support.catalog import FaultInjector, SimulatedCrash, intercept_writes
from tests.support.configuration import read_stored_rows
from tests.support.pipeline import (
    COMMANDS,
    PICTURES,
    USERS,
    Pipeline,
    find_files_containing,
    generate_log,
    run_day,
)


@pytest.fixture
def parsed_days(monkeypatch):
    """Return a list that receives each day whose input is parsed."""
    days, parse_input = [], window_builder.parse_input

    def record_parse(run, engine, inbox, paths, *arguments):
        days.append(int(paths[0][12:14]))
        return parse_input(run, engine, inbox, paths, *arguments)

    monkeypatch.setattr(window_builder, "parse_input", record_parse)
    return days


@pytest.mark.parametrize("job", COMMANDS)
def test_days_in_any_order_equal_the_command_and_parse_each_log_once(pipeline, parsed_days, job):
    pipeline.job = job
    pipeline.write_logs(1, 2, 3, 4)
    for day, days in ((4, [2, 3, 4]), (1, [1]), (3, [1, 2, 3]), (2, [1, 2])):
        assert pipeline.assert_equals_command(pipeline.run(day), days)
    assert sorted(parsed_days) == [1, 2, 3, 4]


def test_files_may_leave_the_inbox_one_at_a_time(pipeline):
    pipeline.write_logs(1, 2, 3)
    pipeline.get_path(2, ".1").write_text("extra a b\n")
    before = pipeline.stage_sets(3)
    for day in (1, 2, 3):
        pipeline.get_path(day).unlink()
    assert pipeline.stage_sets(3) == before


def test_a_correction_is_read_by_the_next_run_that_covers_it(pipeline):
    pipeline.write_logs(1, 2, 3)
    pipeline.run(2)
    pipeline.write_logs(1, text=generate_log(99))
    pipeline.assert_equals_command(pipeline.run(3), [1, 2, 3])
    assert pipeline.list_snapshot_days() == [1, 1, 2, 3]


def test_a_rerun_detects_a_correction_of_the_same_size_and_time(pipeline):
    pipeline.write_logs(1, text="ann a b\n")
    pipeline.stage_sets(1)
    before = pipeline.get_path(1).stat()
    pipeline.write_logs(1, text="bob a b\n")
    os.utime(pipeline.get_path(1), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert pipeline.stage_sets(1) == {"bob": ["a", "b"]}


def test_logs_are_read_again_under_other_settings(pipeline):
    pipeline.write_logs(1, 2, text="title x\nann a b\n")
    assert "title" in pipeline.stage_sets(2)
    assert "title" not in pipeline.stage_sets(2, skip_lines=1)


@pytest.mark.parametrize("first_day_source", ["the inbox", "a snapshot"])
def test_a_missing_day_after_the_first_is_refused_unless_allowed(pipeline, first_day_source):
    pipeline.write_logs(1, 5, 6)
    if first_day_source == "a snapshot":
        pipeline.stage_sets(1)
        pipeline.get_path(1).unlink()
    with pytest.raises(
        DeadlineExceededError, match=r"lacks 2015-08-04: .*20150804.* max_missing_days = 1"
    ):
        pipeline.stage_sets(6)

    manifest = pipeline.run(6, max_missing_days=1)
    pipeline.assert_equals_command(manifest, [5, 6])
    assert [c.detail for c in manifest.checks if c.status == "flagged"] == ["it lacks 2015-08-04"]


def test_the_input_of_the_runs_day_is_required(pipeline):
    pipeline.write_logs(1)
    with pytest.raises(DeadlineExceededError, match="20150802"):
        pipeline.stage_sets(2, max_missing_days=9)


def test_an_earlier_day_is_pending_while_it_is_due_or_changing(pipeline):
    pipeline.write_logs(1, 3)
    run = pipeline.create_run(3, log_deadline=10**10)
    assert "20150802" in poll_window(run, pipeline.inbox, time.time()).reason

    pipeline.write_logs(2)
    pipeline.stage_sets(3)
    for day in (1, 3):
        os.utime(pipeline.get_path(day), (0, 0))
    assert isinstance(
        poll_window(pipeline.create_run(3, quiet_period=600), pipeline.inbox, time.time()),
        PendingInput,
    )


@pytest.mark.parametrize("was_published", [True, False])
def test_a_truncated_input_is_refused_unless_it_is_accepted(pipeline, was_published):
    pipeline.write_logs(1, 2, 3)
    pipeline.run(2 if was_published else 1)
    pipeline.write_logs(2, text=generate_log(2, users=40))
    for day in (2, 3):
        with pytest.raises(Refusal, match="the input app of 2015-08-02 is held back: 40 owners"):
            pipeline.run(day)

    assert pipeline.run(2, accept_drop=True).counters["log_owners"] == 40
    pipeline.assert_equals_command(pipeline.run(3), [1, 2, 3])


def test_retention_keeps_what_a_window_needs(pipeline):
    pipeline.write_logs(1, 2, 3, 4, 5, text="ann a\nbob a\n")
    for day in (3, 5):
        pipeline.run(day, keep_days=2)
    assert pipeline.list_snapshot_days() == [2, 3, 4, 5]
    pipeline.run(5, keep_days=2, window_days=1)
    assert pipeline.list_snapshot_days() == [2, 3, 4, 5]
    pipeline.run(1, keep_days=2)
    assert pipeline.list_snapshot_days() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("kind", ["before", pytest.param("after", marks=pytest.mark.long)])
@pytest.mark.parametrize(
    "storage_type", ["local", pytest.param("hdfs", marks=[pytest.mark.cluster, pytest.mark.long])]
)
def test_a_crash_at_any_step_loses_no_snapshot(request, tmp_path, storage_type, kind):
    on_hdfs = storage_type == "hdfs"
    base = (
        request.getfixturevalue("hdfs_settings") if on_hdfs else make_settings(root=str(tmp_path))
    )
    for step_index in count():
        pipeline = Pipeline(
            tmp_path / str(step_index),
            replace(base, root=f"{base.root}/r{step_index}", lock_timeout=1),
        )
        pipeline.write_logs(1, 2, text="ann a\nout a\n")
        pipeline.stage_sets(2)
        pipeline.get_path(1).unlink()
        pipeline.write_logs(2, text="bob b\nout a\n")
        run, fault = (
            pipeline.create_run(2, **pipeline.write_ignore_list("out")),
            FaultInjector(kind, step_index),
        )
        with suppress(SimulatedCrash):
            pipeline.stage_input(replace(run, storage=intercept_writes(pipeline.root, fault)))

        assert pipeline.stage_sets(2, **pipeline.write_ignore_list("out")) == {
            "ann": ["a"],
            "bob": ["b"],
        }
        assert pipeline.list_snapshot_days() == [1, 2, 2]
        if not fault.has_fired:
            break
    assert step_index > 15


def test_two_runs_may_commit_the_same_snapshot_concurrently(pipeline):
    pipeline.write_logs(1, 2, text="ann a\n")

    def stage_concurrently(name, operation):
        if name == "make_directory" and not pipeline.list_snapshot_days():
            pipeline.stage_sets(1)
        operation()

    run = pipeline.stage_input(
        replace(pipeline.create_run(2), storage=intercept_writes(pipeline.root, stage_concurrently))
    )
    assert dict(StagedSets(pipeline.root, run.output_directory)) == {"ann": ["a"]}
    assert pipeline.list_snapshot_days() == [1, 2]


@pytest.mark.parametrize("window_days", [1, 3])
def test_nothing_of_an_ignored_picture_is_written(pipeline, window_days):
    pipeline.job = PICTURES
    pipeline.write_logs(9, text="hidden a b only-theirs\np a b hidden\nhidden \0\n")
    settings = {"window_days": window_days, "max_bad_lines": 1}
    manifest = pipeline.run(9, **settings, **pipeline.write_ignore_list("hidden"))
    assert list(read_stored_rows(pipeline.root, f"{PICTURES}/meta/20150809")) == [("a", "b", ["p"])]
    assert [manifest.counters[name] for name in ("log_owners", "ignored_owners")] == [2, 1]
    assert find_files_containing(pipeline.root.root, "20150809.log\t3\t")
    assert not find_files_containing(pipeline.root.root, "hidden")
    assert not find_files_containing(pipeline.root.root, "only-theirs")


@pytest.mark.parametrize(("items_are_owners", "expected"), [(True, ["a"]), (False, ["3", "a"])])
@pytest.mark.parametrize("window_days", [1, 3])
def test_items_are_owners_decides_on_an_ignored_item(
    pipeline, window_days, items_are_owners, expected
):
    pipeline.job = PICTURES
    pipeline.write_logs(1, text="3 a b\np 3 a\n")
    options = {"window_days": window_days, "pic_items_are_owners": items_are_owners}
    assert pipeline.stage_sets(1, **options, **pipeline.write_ignore_list("3")) == {"p": expected}


def test_a_matrix_without_owners_makes_no_window(pipeline):
    pipeline.write_logs(1, 2, text="a,b,c\n1,0,1\n0,1,1\n1,1,0\n")
    with pytest.raises(Refusal, match="the owners are row numbers"):
        pipeline.stage_sets(2, layout="matrix")


def test_an_app_may_have_an_ignored_users_id(pipeline):
    pipeline.write_logs(1, text="17 a b\nann 17 a\n")
    assert pipeline.stage_sets(1, **pipeline.write_ignore_list("17")) == {"ann": ["17", "a"]}
    assert pipeline.stage_sets(1, **pipeline.write_ignore_list("17", "ann")) == {}


@pytest.mark.parametrize("window_days", [1, 3])
def test_staging_reports_how_many_entries_matched(pipeline, caplog, window_days):
    pipeline.write_logs(1, text="ann a\nbob a\n")
    with caplog.at_level("INFO", "incommon"):
        pipeline.stage_sets(1, window_days=window_days, **pipeline.write_ignore_list("bob", "eve"))
    assert "ignore_owners: 1 of 2 entries matched" in caplog.text


def test_a_longer_ignore_list_needs_no_parsing_and_a_shorter_one_restores_owners(
    pipeline, parsed_days
):
    pipeline.write_logs(1, 2, text="ann a\nbob a\ncat a\n")
    pipeline.stage_sets(2, **pipeline.write_ignore_list("bob"))
    assert list(pipeline.stage_sets(2, **pipeline.write_ignore_list("bob", "ann"))) == ["cat"]
    assert parsed_days == [1, 2]
    assert list(pipeline.stage_sets(2, **pipeline.write_ignore_list("ann"))) == ["bob", "cat"]
    assert len(pipeline.stage_sets(2)) == 3


def test_the_commands_ignore_owners_too(tmp_path):
    (tmp_path / "ignored").write_text("hidden\n")
    options = ["--ignore-owners", tmp_path / "ignored", "--max-bad-lines", 1, "--items-are-owners"]
    log = "hidden a b\np a b hidden\nhidden \0\n"
    assert compute_command_rows(tmp_path, "relations", log, *options) == ["a\tb\tp"]
    assert "hidden" not in (tmp_path / "rows.bad_lines").read_text()


@pytest.mark.parametrize(
    "text",
    ["p a b\nhidden a \0\n", "".join(f"hidden,{n}a,5\n" for n in range(40))],
    ids=["a bad line", "an ambiguous format"],
)
def test_a_refusal_quotes_nothing_of_a_log_with_owners_to_ignore(pipeline, text):
    pipeline.write_logs(1, text=text)
    with pytest.raises(Refusal, match="hidden"):
        pipeline.stage_sets(1)
    with pytest.raises(Refusal, match=r"line \d: .*because ignore_owners is set") as refused:
        pipeline.stage_sets(1, **pipeline.write_ignore_list("hidden"))
    assert "hidden" not in str(refused.value).partition(", line")[2]


@pytest.mark.cluster
@pytest.mark.long
def test_a_window_on_hadoop_equals_the_command(hadoop_environment, tmp_path, set_partition_size):
    set_partition_size(1000)
    pipeline = Pipeline(tmp_path, load_settings())
    pipeline.write_logs(1, 2, 3)
    pipeline.stage_sets(2)
    pipeline.get_path(1).unlink()
    pipeline.write_logs(2, text=generate_log(99))
    assert pipeline.assert_equals_command(pipeline.run(3), [1, 2, 3])


def test_each_input_has_its_own_window(pipeline):
    pipeline.configure(app_window_days=2, pic_window_days=1)
    runs = []
    for pipeline.job in (USERS, PICTURES):
        pipeline.write_logs(1, text="ann a b\nbob c\n")
        pipeline.write_logs(2, text="ann c\nbob a b\n")
        runs.append(pipeline.create_run(2))
    run_day(runs, pipeline.inbox)
    assert pipeline.read_rows(f"{USERS}/meta/20150802") == ["0.000000\tann\tbob"]
    assert pipeline.read_rows(f"{PICTURES}/meta/20150802") == ["a\tb\tbob"]
