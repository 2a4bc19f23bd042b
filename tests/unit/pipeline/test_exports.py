"""`date_column`: one export holds every day. And `incommon init`, which configures such inputs."""

import os
import subprocess
import time
import tomllib
from datetime import UTC, date, datetime

import pytest

from incommon.catalog.job_run import JobRun
from incommon.cli.main import main
from incommon.config_loader import load_settings, make_settings
from incommon.errors import Refusal
from incommon.formats.staged_sets import StagedSets
from incommon.pipeline.inbox import DeadlineExceededError, PendingInput
from incommon.pipeline.staging import stage_window
from incommon.pipeline.window import poll_window
from incommon.storage.folder import FolderStorage

HEADER = "user,app,ts\n"
ROWS = {
    1: "ann,a,2015-08-01T10:00:00Z\nlate,a,2015-08-01T20:00:00Z\n",
    2: "bob,b,2015-08-02T10:00:00Z\n",
    3: "cat,c,2015-08-03T10:00:00Z\n",
}


@pytest.fixture
def pipeline(pipeline):
    pipeline.configure(app_log="events", app_date_column="ts", app_columns="user,app")
    return pipeline


def write_export(pipeline, *rows, path="events", modified_at=None):
    pipeline.inbox.write(path, [(HEADER + "".join(rows)).encode()])
    if modified_at:
        os.utime(pipeline.inbox.root / path, (modified_at.timestamp(),) * 2)


def poll_export(pipeline, day, **options):
    run = pipeline.create_run(day, window_days=1, log_deadline=10**10, **options)
    return poll_window(run, pipeline.inbox, time.time())


@pytest.mark.parametrize(
    ("timezone", "expected"), [("UTC", ["bob"]), ("Asia/Shanghai", ["bob", "late"])]
)
def test_a_run_takes_its_days_rows_in_its_time_zone(pipeline, timezone, expected):
    write_export(pipeline, *ROWS.values())
    assert list(pipeline.stage_sets(2, window_days=1, timezone=timezone)) == expected


def test_a_day_without_rows_fails_and_shows_the_values(pipeline):
    write_export(pipeline, ROWS[1])
    with pytest.raises(Refusal, match=r"(?s)no row satisfies.*2015-08-01"):
        pipeline.run(2)


def test_a_pattern_without_a_date_needs_date_column():
    with pytest.raises(Refusal, match=r"expected YYYYMMDD .* unless pic_date_column"):
        make_settings(pic_log="events", app_date_column="ts")


@pytest.mark.parametrize("marker", [None, "_SUCCESS"])
def test_it_waits_for_a_modification_after_the_days_end(pipeline, marker):
    for hour, is_complete in ((23, False), (24, True)):
        modified_at = datetime.fromtimestamp(
            datetime(2015, 8, 2, tzinfo=UTC).timestamp() + 3600 * hour, UTC
        )
        for path in filter(None, ("events", marker)):
            write_export(pipeline, ROWS[2], path=path, modified_at=modified_at)
        assert isinstance(poll_export(pipeline, 2, app_marker=marker), PendingInput) != is_complete


def test_only_the_days_partition_is_read_once_a_later_one_appears(pipeline):
    pipeline.configure(app_date_column="dt")
    before_midnight = datetime(2015, 8, 2, 23, tzinfo=UTC)
    paths = [f"events/os={name}/dt=2015-08-02/part-0.csv" for name in ("android", "ios")]
    for path in paths:
        write_export(pipeline, ROWS[2], path=path, modified_at=before_midnight)
    assert "has not changed since 2015-08-02 ended" in poll_export(pipeline, 2).reason
    write_export(pipeline, ROWS[3], path="events/os=ios/dt=2015-08-03/part-0.csv")
    assert [file.path for file in poll_export(pipeline, 2).files[date(2015, 8, 2)]] == paths
    assert list(pipeline.stage_sets(3)) == ["bob", "cat"]

    pipeline.inbox.write("events/_delta_log/0.json", [b"{}"])
    with pytest.raises(Refusal, match="Delta Lake"):
        poll_export(pipeline, 2)


def test_only_a_run_of_a_day_replaces_its_snapshot(pipeline):
    write_export(pipeline, ROWS[1], ROWS[2])
    assert pipeline.run(2).missing_days == ["2015-07-31"]
    write_export(pipeline, "new,b,2015-08-02T11:00:00Z\n", ROWS[3])
    pipeline.run(3)
    assert list(pipeline.stage_sets(3)) == ["ann", "bob", "cat", "late"]
    pipeline.run(2)
    assert pipeline.rebuild_stale_days() == [3]
    assert list(pipeline.stage_sets(3)) == ["ann", "cat", "late", "new"]


def test_a_day_without_rows_after_the_first_is_a_gap(pipeline):
    write_export(pipeline, ROWS[1], ROWS[3])
    with pytest.raises(DeadlineExceededError, match="lacks 2015-08-02"):
        pipeline.run(3)
    assert pipeline.run(3, max_missing_days=1).missing_days == ["2015-08-02"]


TABLE = HEADER + "".join(ROWS.values())
COLUMNS = ["--columns", "user,app"]


@pytest.mark.parametrize(
    ("file", "sample", "options", "expected_pattern"),
    [
        ("in/apps [eu]_20150802.log", None, [], "apps [[]eu]_YYYYMMDD.log"),
        ("in/2015-08-02/events.csv", None, COLUMNS, "YYYY-MM-DD/events.csv"),
        ("in/dt=2015-08-02/h=1/part-0-9f3c.csv", None, COLUMNS, "dt=YYYY-MM-DD"),
        ("in/dt=2015-08-02/part-0.csv", "in/", COLUMNS, "in/dt=YYYY-MM-DD"),
        ("export.csv", None, [*COLUMNS, "--date-column", "ts", "--where", "app!=c"], "export.csv"),
        ("it's.csv", None, COLUMNS, "it's_YYYYMMDD.csv"),
    ],
)
def test_the_command_that_init_prints_stages_the_sample(
    tmp_path, monkeypatch, capsys, file, sample, options, expected_pattern
):
    monkeypatch.chdir(tmp_path)
    FolderStorage(tmp_path).write(file, [(TABLE if options else "ann a b\nbob a\n").encode()])
    assert main(["init", sample or file, *options]) == 0
    *setup, run_command = capsys.readouterr().out.split(" && ")
    subprocess.run(" && ".join(setup), shell=True, check=True)
    document = tomllib.loads((tmp_path / "incommon.toml").read_text())
    assert document["input"]["events"]["log"] == expected_pattern
    assert {"delimiter", "header"} <= document["input"]["events"].keys()

    settings, day = load_settings({"quiet_period": 0}), date.fromisoformat(run_command.split()[-1])
    run = JobRun(settings, FolderStorage(tmp_path / "warehouse"), *settings.jobs, day, "run")
    stage_window([run], poll_window(run, FolderStorage(tmp_path / settings.inbox), time.time()))
    assert "a" in dict(StagedSets(run.storage, run.output_directory))["ann"]


def test_init_asks_about_an_ambiguous_sample_and_overwrites_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ratings.csv").write_text("".join(f"u{n // 3},{n},5\n" for n in range(40)))
    assert main(["init", "ratings.csv"]) == 1
    assert "--columns 1,2" in capsys.readouterr().err
    assert main(["init", "--input", "logs"]) == 1
    assert "logs is a directory of the root" in capsys.readouterr().err
    assert main(["init"]) == 0
    assert load_settings().get_job("events_similar").input.options.log == "events_YYYYMMDD*"
    assert main(["init"]) == 1
    assert "already exists" in capsys.readouterr().err
