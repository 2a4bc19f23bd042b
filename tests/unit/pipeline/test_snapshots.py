"""Snapshots are immutable and versioned, and a correction reaches every day that covers it."""

import gzip
import time

import pytest

from incommon.catalog.versions import list_versions
from incommon.errors import Refusal
from incommon.pipeline.inbox import DeadlineExceededError
from incommon.pipeline.publish import publish_output
from incommon.pipeline.window import validate_unchanged_since_staging
from tests.support.pipeline import USERS, generate_log, to_date


def get_flags(manifest):
    return {check.name: check.detail for check in manifest.checks if check.status == "flagged"}


def publish_days(pipeline, *days):
    pipeline.write_logs(*days)
    for day in days:
        pipeline.run(day)


def correct_day(pipeline, day, seed=99):
    pipeline.write_logs(day, text=generate_log(seed))
    return pipeline.run(day)


def test_an_overridden_ignore_list_removes_no_owner_from_the_snapshots(pipeline):
    publish_days(pipeline, 1, 2)
    pipeline.write_logs(3)
    pipeline.get_path(1).unlink()
    pipeline.get_path(2).unlink()
    manifest = pipeline.run(3, **pipeline.write_ignore_list(*(f"u{n}" for n in range(90))))
    assert list(manifest.overrides) == ["ignore_owners"]
    assert "`incommon erase --ids-file" in get_flags(manifest)["ignored"]
    pipeline.assert_equals_command(pipeline.run(3), [1, 2, 3])


def test_a_snapshot_with_overridden_options_does_not_displace_the_configured_one(pipeline):
    publish_days(pipeline, 1, 2)
    assert pipeline.run(2, skip_lines=1).counters["log_owners"] == 119
    assert pipeline.list_stale_days() == []
    pipeline.get_path(1).unlink()
    pipeline.get_path(2).unlink()
    pipeline.write_logs(3)
    pipeline.assert_equals_command(pipeline.run(3), [1, 2, 3])


def test_a_snapshot_without_owners_that_the_run_includes_fails_it(pipeline):
    pipeline.write_logs(1, 2, text="ann a\nbob a\ncat a\n")
    pipeline.run(1, **pipeline.write_ignore_list("bob", "absent"))
    pipeline.get_path(1).unlink()
    with pytest.raises(Refusal, match="2015-08-01 was stored without some owners"):
        pipeline.run(2)
    assert list(pipeline.stage_sets(2, **pipeline.write_ignore_list("cat", "bob"))) == ["ann"]


def test_a_correction_makes_later_days_stale_until_they_are_rebuilt(pipeline):
    pipeline.write_logs(1, 2, 3, 4, 5)
    for day in (1, 2, 3, 4, 5):
        pipeline.run(day, **({"threshold": "0.5", "top_k": 2} if day == 3 else {}))
    correct_day(pipeline, 2)
    assert pipeline.list_stale_days() == [3, 4]

    for day in (1, 2, 3, 4, 5):
        pipeline.get_path(day).unlink()
    pipeline.configure(top_k=1, window_days=2)
    assert pipeline.rebuild_stale_days() == [3, 4]
    options = ["--threshold", "0.5", "--top-k", "2"]
    assert pipeline.assert_equals_command(pipeline.load_manifest(3), [1, 2, 3], *options)
    assert pipeline.assert_equals_command(pipeline.load_manifest(4), [2, 3, 4])
    assert pipeline.list_stale_days() == []


def test_a_day_that_arrives_late_makes_the_days_that_lacked_it_stale(pipeline):
    pipeline.write_logs(2, 4)
    pipeline.run(2)
    pipeline.run(4, max_missing_days=1)
    publish_days(pipeline, 1)
    assert pipeline.rebuild_stale_days() == [2]
    publish_days(pipeline, 3)
    assert pipeline.rebuild_stale_days() == [4]
    pipeline.assert_equals_command(pipeline.load_manifest(4), [2, 3, 4])


@pytest.mark.parametrize("is_compressed", [False, True])
def test_identical_content_makes_no_snapshot(pipeline, is_compressed):
    publish_days(pipeline, 1, 2)
    pipeline.write_logs(1)
    if is_compressed:
        pipeline.get_path(1, ".gz").write_bytes(gzip.compress(pipeline.logs[1].encode()))
        pipeline.get_path(1).unlink()
    assert publish_output(pipeline.compute_output(pipeline.create_run(1))) == "unchanged"
    assert (pipeline.list_snapshot_days(), pipeline.list_stale_days()) == ([1, 2], [])


def test_a_snapshot_becomes_current_only_when_its_run_publishes(pipeline):
    publish_days(pipeline, 1, 2)
    pipeline.write_logs(1, text=generate_log(99))
    run = pipeline.compute_output(pipeline.create_run(1))
    assert pipeline.list_stale_days() == []
    publish_output(run)
    assert pipeline.list_stale_days() == [2]


@pytest.mark.parametrize("inbox_state", ["wrong", "touched", "restored"])
def test_a_rollback_rejects_the_wrong_file(pipeline, inbox_state):
    publish_days(pipeline, 1, 2)
    correct_log = pipeline.logs[2]
    pipeline.write_logs(2, text=generate_log(99, users=400))
    pipeline.run(2)
    pipeline.roll_back(2)
    if inbox_state != "wrong":
        pipeline.write_logs(2, text=correct_log if inbox_state == "restored" else pipeline.logs[2])
    pipeline.logs[2] = correct_log
    pipeline.write_logs(3)
    pipeline.assert_equals_command(pipeline.run(3), [1, 2, 3])
    assert pipeline.list_stale_days() == []


@pytest.mark.parametrize("action", ["run", "second rollback"])
def test_rejected_files_return_only_on_request(pipeline, action):
    publish_days(pipeline, 1, 2)
    correct_day(pipeline, 1)
    pipeline.roll_back(1)
    assert pipeline.list_stale_days() == []
    pipeline.run(1) if action == "run" else pipeline.roll_back(1)
    assert pipeline.rebuild_stale_days() == [2]
    pipeline.assert_equals_command(pipeline.load_manifest(2), [1, 2])


def test_a_rollback_of_one_job_moves_no_snapshot_and_is_not_rebuilt(pipeline):
    publish_days(pipeline, 1)
    correct_day(pipeline, 1)
    pipeline.roll_back(1, job=USERS)
    assert (pipeline.list_stale_days(), pipeline.rebuild_stale_days()) == ([1], [])
    pipeline.write_logs(2)
    pipeline.assert_equals_command(pipeline.run(2), [1, 2])


def test_a_rollback_to_an_output_without_a_snapshot_leaves_the_day_missing(pipeline):
    pipeline.write_logs(1, 2)
    pipeline.run(1, window_days=1)
    correct_day(pipeline, 1)
    pipeline.roll_back(1)
    with pytest.raises(DeadlineExceededError, match=r"lacks 2015-08-01: .* was rolled back"):
        pipeline.run(2)


def test_a_rebuild_and_an_explicit_run_of_one_day_end_with_the_explicit_one(pipeline):
    publish_days(pipeline, 1, 2)
    for seed, is_rebuild_first in ((98, True), (99, False)):
        correct_day(pipeline, 1, seed)
        explicit = pipeline.compute_output(pipeline.create_run(2, threshold=f"0.{seed - 94}"))
        rebuild = pipeline.compute_output(pipeline.create_rebuild(2))
        for run in (rebuild, explicit) if is_rebuild_first else (explicit, rebuild):
            publish_output(run)
        assert pipeline.load_manifest(2).run_id == explicit.run_id


def test_accept_drop_accepts_only_the_runs_day_and_the_named_input(pipeline):
    publish_days(pipeline, 1, 2)
    complete_log = pipeline.logs[2]
    pipeline.write_logs(2, 3, text=generate_log(3, users=20))
    with pytest.raises(Refusal, match=r"2015-08-02 is held back.* run 2015-08-02 with app_accept"):
        pipeline.run(3, accept_drop=True)
    pipeline.write_logs(2, text=complete_log)
    with pytest.raises(Refusal, match="2015-08-03 is held back"):
        pipeline.run(3, pic_accept_drop=True)
    pipeline.assert_equals_command(pipeline.run(3, app_accept_drop=True), [1, 2, 3])


@pytest.mark.parametrize("run_day", [1, 2])
def test_an_added_file_never_replaces_one_that_left_the_inbox(pipeline, run_day):
    publish_days(pipeline, 1)
    first_part, second_part = pipeline.logs[1], generate_log(99)
    pipeline.get_path(1).unlink()
    pipeline.get_path(1, ".2").write_text(second_part)
    pipeline.write_logs(2)
    with pytest.raises(Refusal, match=r"its snapshot has t_app_20150801.log, which the inbox"):
        pipeline.run(run_day)
    pipeline.get_path(1).write_text(first_part)
    pipeline.logs[1] = first_part + second_part
    pipeline.assert_equals_command(pipeline.run(2), [1, 2])


def test_a_nearly_empty_day_in_a_window_is_refused_or_flagged(pipeline):
    pipeline.write_logs(1, 3, 4)
    pipeline.write_logs(2, text=generate_log(2, users=10))
    with pytest.raises(Refusal, match="2015-08-02 is held back: 10 owners"):
        pipeline.run(3)
    assert "2015-08-02 has 10 owners" in get_flags(pipeline.run(4))["window"]


def test_a_day_that_retention_removed_is_missing(pipeline):
    pipeline.configure(window_days=2, keep_days=1)
    publish_days(pipeline, 1, 2, 3)
    assert pipeline.list_snapshot_days() == [2, 3]
    pipeline.get_path(1).unlink()
    with pytest.raises(DeadlineExceededError, match="lacks 2015-08-01"):
        pipeline.run(2)
    assert pipeline.run(2, max_missing_days=1).missing_days == ["2015-08-01"]


def test_a_day_published_before_windows_is_reported_missing(pipeline):
    pipeline.write_logs(1, 2)
    pipeline.run(1, window_days=1)
    pipeline.get_path(1).unlink()
    assert get_flags(pipeline.run(2))["window"] == "it lacks 2015-08-01"


def test_an_old_snapshot_stays_for_keep_work_and_while_a_version_references_it(
    pipeline, monkeypatch
):
    publish_days(pipeline, 1)
    for seed in (97, 98, 99):
        correct_day(pipeline, 1, seed)
    assert pipeline.list_snapshot_days() == [1, 1, 1, 1]
    in_eight_days = time.time() + 8 * 86_400
    monkeypatch.setattr(time, "time", lambda: in_eight_days)
    publish_days(pipeline, 2)
    referenced_ids = {
        v.manifest.snapshots[0].id for v in list_versions(pipeline.root, USERS, to_date(1))
    }
    assert set(pipeline.store.list_ids()[to_date(1)]) == referenced_ids
    assert len(referenced_ids) == 2


@pytest.mark.parametrize("window_days", [1, 3])
def test_the_checks_detect_a_correction_made_after_staging(pipeline, window_days):
    pipeline.write_logs(1)
    run = pipeline.stage_input(pipeline.create_run(1, window_days=window_days))
    pipeline.get_path(1).unlink()
    validate_unchanged_since_staging(run, pipeline.inbox, time.time())
    pipeline.write_logs(1, text=generate_log(99))
    with pytest.raises(Refusal, match="has changed since it was staged: clear the task stage"):
        validate_unchanged_since_staging(run, pipeline.inbox, time.time())
