"""Erasure, retention, rollback and staleness with declared jobs, also once they are undeclared.

The inputs `orders` and `likes` share their ids. Each test rewrites incommon.toml as a user would.
"""

import json
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest
from pyarrow.parquet import read_table

from incommon.catalog.attempts import record_attempts
from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.catalog.snapshots import SnapshotStore
from incommon.catalog.versions import list_versions
from incommon.cli.main import main
from incommon.config_loader import load_settings, make_settings
from incommon.errors import Refusal
from incommon.pipeline.publish import publish_output
from incommon.pipeline.rebuilds import apply_rebuild, find_stale_days, plan_rebuilds
from incommon.pipeline.stages import INPUT_STAGES, list_job_stages
from incommon.storage.folder import FolderStorage
from incommon.stored_jobs import add_stored_jobs, validate_stored_jobs
from tests.support.algorithms import parse_rows
from tests.support.catalog import SimulatedCrash, intercept_writes
from tests.support.pipeline import find_files_containing, run_day, run_stages, to_date

INPUT_BY_JOB = {
    "order_pairs": "orders",
    "order_copy": "orders",
    "like_pairs": "likes",
    "picture_relations": "orders",  # a predefined job, moved to another input
}


class DeclaredPipeline:
    """Every job is `relations` over a window of two days, so its rows list the owners."""

    def __init__(self, directory, capsys):
        self.directory, self.capsys, self.run_numbers = directory, capsys, count()
        self.inbox, self.root = (FolderStorage(directory / name) for name in ("inbox", "warehouse"))

    def declare_jobs(self, *jobs, likes_options="", **settings):
        """Write incommon.toml with `jobs`, and only the inputs that they read."""
        lines = [f"{name} = {value}" for name, value in (settings | {"quiet_period": 0}).items()]
        for name in dict.fromkeys(INPUT_BY_JOB[job] for job in jobs):
            lines += [f"[input.{name}]", f'log = "{name}-YYYYMMDD"', "window_days = 2"]
            lines += ['layout = "sets"', likes_options if name == "likes" else ""]
        for job in jobs:
            lines += [f"[job.{job}]", 'algorithm = "relations"', f'input = "{INPUT_BY_JOB[job]}"']
        (self.directory / "incommon.toml").write_text("\n".join(lines))

    def create_runs(self, day, **texts):
        """Write each input's file from `texts`, and return a run of each enabled job."""
        for name, text in texts.items():
            self.inbox.write(f"{name}-{to_date(day):%Y%m%d}", [text.encode()])
        settings = add_stored_jobs(load_settings(), self.root)
        run_id = f"run {next(self.run_numbers)}"
        return [JobRun(settings, self.root, job, to_date(day), run_id) for job in settings.jobs]

    def run(self, day, **texts):
        run_day(self.create_runs(day, **texts), self.inbox)

    def rebuild_stale_days(self):
        """Return the names of the jobs that were rebuilt."""
        jobs, names = load_settings().enabled_jobs, []
        for day in find_stale_days(self.root, jobs):
            rebuilds = plan_rebuilds(self.root, jobs, day)
            runs = [run for run in self.create_runs(day.day) if run.job_name in rebuilds]
            run_day([apply_rebuild(run, rebuilds[run.job_name]) for run in runs], self.inbox)
            names += rebuilds
        return names

    def run_command(self, *arguments, status=0):
        assert main(list(arguments)) == status, self.capsys.readouterr()
        return "".join(self.capsys.readouterr())

    def list_stale_outputs(self):
        rows = json.loads(self.run_command("status", "--json"))
        return sorted((row["job"], int(row["day"][-2:])) for row in rows if row["state"] == "stale")

    def read_versions(self, job, day):
        """Return the rows of each version, with the live one first."""
        return [
            parse_rows(self.root.read(f"{version.directory}/part-00000"))
            for version in list_versions(self.root, job, to_date(day))
        ]

    def list_snapshot_ids(self, input_name):
        return {
            id for ids in SnapshotStore(self.root, input_name).list_ids().values() for id in ids
        }

    def find_directories_containing(self, text):
        """Return the jobs and the snapshot directories that have a file with `text`."""
        paths = (p.relative_to(self.root.root) for p in find_files_containing(self.root.root, text))
        return {"/".join(path.parts[: 1 + (path.parts[0] == "logs")]) for path in paths}


@pytest.fixture
def pipeline(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return DeclaredPipeline(tmp_path, capsys)


def test_an_erasure_keeps_the_column_names_of_a_version(pipeline):
    pipeline.declare_jobs(
        "like_pairs", likes_options='item_label = "song"', output_format='"parquet"'
    )
    pipeline.run(1, likes="gone-0 a b\nann a b\n")
    pipeline.declare_jobs("like_pairs", likes_options='item_label = "track"')
    pipeline.run_command("erase", "gone-0", "--yes")
    table = read_table(pipeline.root.get_url("like_pairs/meta/20150801/part-00000.parquet"))
    assert table.to_pylist() == [{"song_a": "a", "song_b": "b", "owners": ["ann"]}]


def test_an_id_in_two_inputs_is_erased_from_one_at_a_time(pipeline):
    pipeline.declare_jobs("order_pairs", "like_pairs")
    text = "gone-0 a b\nann a b\n"
    pipeline.run(1, orders=text, likes=text)
    output = pipeline.run_command("erase", "gone-0", "--yes", status=1)
    assert output.endswith("hold 'gone-0': give --input orders or --input likes\n")

    pipeline.run_command("erase", "gone-0", "--input", "orders", "--yes")
    pipeline.run(2, orders=text, likes=text)
    for day in (1, 2):
        assert pipeline.read_versions("order_pairs", day) == [["a\tb\tann"]]
        assert pipeline.read_versions("like_pairs", day) == [["a\tb\tann,gone-0"]]
    assert pipeline.find_directories_containing("gone-0") == {"like_pairs", "logs/likes"}

    pipeline.run_command("erase", "gone-0", "--input", "likes", "--yes")
    assert not pipeline.find_directories_containing("gone-0")
    assert pipeline.list_stale_outputs() == []


def test_erasure_rewrites_undeclared_jobs_with_their_recorded_settings(pipeline):
    pipeline.declare_jobs(
        "picture_relations", "like_pairs", likes_options="items_are_owners = true"
    )
    pipeline.run(1, orders="gone-0 a b\nann a b\n", likes="ann a b gone-1\n")
    pipeline.run(1, orders="gone-0 a b\nbob a b\n")
    pipeline.declare_jobs()

    pipeline.run_command("erase", "gone-0", "gone-1", "--yes")
    assert pipeline.read_versions("picture_relations", 1) == [["a\tb\tbob"], ["a\tb\tann"]]
    assert pipeline.read_versions("like_pairs", 1) == [["a\tb\tann"]] * 2
    assert not pipeline.find_directories_containing("gone-")


def crash_with_the_first_version_in_its_lock(pipeline, run):
    def crash_after_commit_point(name, operation):
        operation()
        if not pipeline.root.stat(run.output_directory):
            raise SimulatedCrash

    run_stages(list_job_stages(run.job)[:-1], [run], pipeline.inbox)
    with suppress(SimulatedCrash):
        publish_output(
            replace(run, storage=intercept_writes(run.storage, crash_after_commit_point))
        )
    assert not pipeline.root.list("order_pairs/meta")
    pipeline.root.delete(run.work_directory)


def fail_before_the_manifest_is_written(pipeline, run):
    pipeline.root.delete(f"{run.output_directory}/_manifest.json")
    record_attempts([run], "stage", "failed", "line 1: 'gone-0 a b'")


def delete_the_job_directory(pipeline, run):
    shutil.rmtree(pipeline.root.root / "order_pairs")


def rename_the_job_directory(pipeline, run):
    run_day([run], pipeline.inbox)
    pipeline.root.rename("order_pairs", "renamed")


@pytest.mark.parametrize(
    ("prepare_root", "expected_job"),
    [
        (crash_with_the_first_version_in_its_lock, "order_pairs"),
        (fail_before_the_manifest_is_written, None),
        (delete_the_job_directory, None),
        (rename_the_job_directory, "renamed"),
    ],
)
def test_erasure_reaches_whatever_an_undeclared_job_left(pipeline, prepare_root, expected_job):
    pipeline.declare_jobs("order_pairs")
    [run] = pipeline.create_runs(1, orders="gone-0 a b\nann a b\n")
    run_stages(INPUT_STAGES, [run], pipeline.inbox)
    prepare_root(pipeline, run)
    pipeline.root.write("notes/work/todo.txt", [b"not a job's"])
    pipeline.declare_jobs()

    pipeline.run_command("erase", "gone-0", "--input", "orders", "--yes")
    assert not pipeline.find_directories_containing("gone-0")
    [snapshot_id] = pipeline.list_snapshot_ids("orders")
    assert dict(SnapshotStore(pipeline.root, "orders").get_sets(snapshot_id)) == {"ann": ["a", "b"]}
    assert pipeline.root.stat("notes/work/todo.txt")
    if expected_job:
        assert pipeline.read_versions(expected_job, 1) == [["a\tb\tann"]]


def test_erasure_refuses_an_undeclared_version_without_a_manifest(pipeline):
    pipeline.declare_jobs("order_pairs")
    pipeline.run(1, orders="gone-0 a b\nann a b\n")
    pipeline.root.write("order_pairs/meta/20150801/_manifest.json", [b"{"])
    pipeline.declare_jobs()
    output = pipeline.run_command("erase", "gone-0", "--input", "orders", "--yes", status=1)
    assert "order_pairs/meta/20150801 holds an id, but no readable manifest" in output


@pytest.mark.parametrize("removed_job", ["order_copy", "picture_relations"])
def test_retention_keeps_the_snapshots_of_an_undeclared_job(pipeline, monkeypatch, removed_job):
    pipeline.declare_jobs("order_pairs", removed_job)
    pipeline.run(1, orders="ann a b\n")
    [referenced] = Manifest.load(pipeline.root, f"{removed_job}/meta/20150801").snapshots
    pipeline.declare_jobs("order_pairs", keep_days=1)
    pipeline.run(1, orders="bob a b\n")
    assert pipeline.list_stale_outputs() == [(removed_job, 1)]

    in_eight_days = time.time() + 8 * 86_400
    monkeypatch.setattr(time, "time", lambda: in_eight_days)
    for day in (2, 3):
        pipeline.run(day, orders=f"day-{day} a b\n")
    window = Manifest.load(pipeline.root, "order_pairs/meta/20150803").snapshots
    assert pipeline.list_snapshot_ids("orders") == {
        snapshot.id for snapshot in (referenced, *window)
    }
    assert pipeline.read_versions("order_pairs", 1) == []
    assert pipeline.read_versions(removed_job, 1) == [["a\tb\tann"]]


def test_a_correction_and_its_rollback_affect_only_their_input(pipeline):
    pipeline.declare_jobs("order_pairs", "order_copy", "like_pairs")
    for day in (1, 2):
        pipeline.run(day, orders=f"day-{day} a b\n", likes=f"day-{day} a b\n")
    like_snapshot_ids = pipeline.list_snapshot_ids("likes")
    pipeline.run(1, orders="wrong a b\n")
    assert pipeline.list_stale_outputs() == [("order_copy", 2), ("order_pairs", 2)]

    pipeline.declare_jobs("order_pairs", "like_pairs")
    assert pipeline.rebuild_stale_days() == ["order_pairs"]
    assert pipeline.read_versions("order_pairs", 2)[0] == ["a\tb\tday-2,wrong"]
    assert pipeline.list_stale_outputs() == [("order_copy", 2)]

    output = pipeline.run_command("rollback", "20150801")
    for expected in ("order_copy: rolled back", "like_pairs: unchanged", "Stale: 2015-08-02"):
        assert expected in output
    assert pipeline.rebuild_stale_days() == ["order_pairs"]
    for job in ("order_pairs", "order_copy", "like_pairs"):
        live_rows = [pipeline.read_versions(job, day)[0] for day in (1, 2)]
        assert live_rows == [["a\tb\tday-1"], ["a\tb\tday-1,day-2"]]
    assert pipeline.list_stale_outputs() == []
    assert pipeline.list_snapshot_ids("likes") == like_snapshot_ids


def test_a_restored_version_is_not_rebuilt_after_another_job_expires_its_day(pipeline):
    pipeline.declare_jobs("order_pairs", "like_pairs")
    pipeline.run(1, orders="ann a b\n", likes="ann a b\n")
    pipeline.run(1, orders="bob a b\n")
    assert "Stale" not in pipeline.run_command("rollback", "20150801", "--job", "order_pairs")
    pipeline.declare_jobs("like_pairs", keep_days=1)
    pipeline.run(2, likes="bob a b\n")
    assert pipeline.read_versions("like_pairs", 1) == []

    pipeline.declare_jobs("order_pairs")
    assert pipeline.list_stale_outputs() == [("order_pairs", 1)]
    assert pipeline.rebuild_stale_days() == []


def test_a_stored_name_is_refused_for_another_algorithm_or_input(pipeline):
    pipeline.declare_jobs("order_pairs")
    pipeline.run(1, orders="ann a b\n")
    validate_stored_jobs(load_settings().enabled_jobs, pipeline.root)
    for algorithm, expected in (("groups", "of relations"), ("relations", "of the input orders")):
        settings = make_settings(job={"order_pairs": {"algorithm": algorithm, "input": "app"}})
        with pytest.raises(Refusal, match=f"order_pairs holds results {expected}"):
            validate_stored_jobs(settings.enabled_jobs, pipeline.root)
