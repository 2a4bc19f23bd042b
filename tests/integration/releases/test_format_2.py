"""A warehouse that release 0.2.0 wrote. Every release must open, show, roll back and extend it.

It has all five jobs on three days, with `window_days = 2` and the ignored owner `tester`. The
backup of 20150802 has `threshold = 0.9`, and 20150803 is Parquet and has a bad line. The logs have
left the inbox, and are in `delivered/`. Never regenerate the archive.
"""

import json
import tarfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from incommon.catalog.manifest import Manifest
from incommon.catalog.snapshots import SnapshotStore
from incommon.cli.main import main
from incommon.config_loader import load_settings
from incommon.jobs import Job
from incommon.records import encode_record
from incommon.storage.folder import FolderStorage
from tests.support import oracles
from tests.support.catalog import FaultInjector, SimulatedCrash, intercept_writes
from tests.support.fixtures.airflow import Project
from tests.support.pipeline import PICTURES, USERS, Pipeline, find_files_containing, to_date

JOBS = ["similar_users", "picture_relations", "nearest_users", "related_pictures", "user_groups"]
ROWS_OF_DAY_2 = ["0.000000\t张三\t李四", "0.000000\tcat\tdan", "0.200000\tann\tbob"]


def extract_archive(directory):
    with tarfile.open(Path(__file__).parents[2] / "support/releases/format-2.tar.gz") as archive:
        archive.extractall(directory, filter="tar")
    return directory


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(extract_archive(tmp_path))
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "no airflow"))
    return Project(tmp_path)


@pytest.fixture
def pipeline(project):
    pipeline = Pipeline(project.directory, load_settings())
    pipeline.configure(window_days=2)
    return pipeline


def read_delivered(directory, input_name, *days):
    texts = [
        (directory / f"delivered/t_{input_name}_2015080{day}.log").read_bytes() for day in days
    ]
    lines = [line.split() for text in texts for line in text.decode(errors="replace").splitlines()]
    return oracles.merge_lines((o, items) for o, *items in lines if o not in ("tester", "bad"))


def run_command(capsys, *arguments):
    assert main(list(arguments)) == 0
    return "".join(capsys.readouterr())


def test_its_days_open(project, capsys):
    rows = json.loads(run_command(capsys, "status", "--json"))
    expected = [(f"2015-08-0{day}", job) for day in (1, 2, 3) for job in JOBS]
    assert [(row["day"], row["job"]) for row in rows] == expected
    assert {row["state"] for row in rows} == {"published", "flagged"}


def test_its_manifests_keep_every_key_and_value(project):
    for path in project.root.rglob("_manifest.json"):
        manifest = Manifest.load(FolderStorage(path.parent), ".")
        assert json.loads(path.read_text()).items() <= json.loads(encode_record(manifest)).items()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("ann --date 20150802 --job similar_users", "0.800  bob\n"),
        ("cat --job similar_users", "1.000  dan\n"),
        ("cat --job nearest_users", "dan"),
        ("cat --job user_groups", "dan"),
        ("p3 --job picture_relations", "p7"),
        ("p3 --job related_pictures", "p5"),
    ],
)
def test_its_days_are_shown(project, capsys, arguments, expected):
    assert expected in run_command(capsys, "show", *arguments.split())


def test_a_day_is_rolled_back_and_forth(project, capsys):
    run_command(capsys, "rollback", "20150802")
    assert project.read_rows(USERS, "20150802") == sorted(ROWS_OF_DAY_2[:2])
    run_command(capsys, "rollback", "20150802")
    assert project.read_rows(USERS, "20150802") == sorted(ROWS_OF_DAY_2)
    assert "stale" not in run_command(capsys, "status")


def test_the_dag_extends_the_window_from_its_snapshots(project):
    project.write_logs("20150804", apps="dan chat radio\ncat news\n", pictures="p8 p2 p3\n")
    project.run_command("run", "20150804")
    apps = read_delivered(project.directory, "app", 3)
    apps["dan"] = apps["cat"] = {"chat", "radio", "news"}
    assert project.read_rows(USERS, "20150804") == oracles.make_similar_rows(
        oracles.compute_jaccard_scores(apps), 0.7
    )
    assert project.read_rows(PICTURES, "20150804") == ["p2\tp3\tp4,p8", "p3\tp5\tp7"]


@pytest.mark.parametrize("kind", ["before", pytest.param("after", marks=pytest.mark.long)])
@pytest.mark.parametrize("input_name", ["app", "pic"])
def test_the_migration_keeps_every_snapshot_after_a_crash_at_any_step(tmp_path, kind, input_name):
    for step_number in count():
        directory = extract_archive(tmp_path / str(step_number))
        storage, fault = FolderStorage(directory / "warehouse"), FaultInjector(kind, step_number)
        with suppress(SimulatedCrash):
            SnapshotStore(intercept_writes(storage, fault), input_name).recover_directory(1)
        (store := SnapshotStore(storage, input_name)).recover_directory(1)
        for day in (1, 2, 3):
            sets = store.get_sets(store.load_pointer(to_date(day)).snapshot_id)
            assert oracles.merge_lines(sets) == read_delivered(directory, input_name, day)
        if not fault.has_fired:
            break
    assert step_number > 9


def test_a_correction_makes_its_outputs_stale(pipeline):
    pipeline.write_logs(1, text="ann x y\nbob x y music chess\n")
    pipeline.run(1)
    assert pipeline.list_stale_days() == [2]
    assert pipeline.rebuild_stale_days() == []  # A rollback made that version live.

    pipeline.job = PICTURES
    pipeline.write_logs(1, text="p9 p2 p5\n")
    pipeline.run(1)
    assert pipeline.rebuild_stale_days() == [2]
    assert pipeline.read_rows(f"{PICTURES}/meta/20150802") == ["p2\tp5\tp6,p9"]


def test_an_output_without_a_matching_snapshot_is_never_stale(pipeline):
    pipeline.root.delete(pipeline.root.list("logs/app")[0].path)
    pipeline.write_logs(1, text="ann x y\n")
    pipeline.run(1)
    assert pipeline.list_stale_days() == []


def test_an_owner_is_erased_from_it(project, capsys):
    run_command(capsys, "erase", "cat", "p7", "--yes")
    assert project.read_rows(USERS, "20150802") == sorted(ROWS_OF_DAY_2[::2])
    assert project.read_rows(Job.USER_GROUPS, "20150802-old") == ["张三\t2\t张三", "张三\t2\t李四"]
    data_files = [p for id in ("cat", "p7") for p in find_files_containing(project.root, id)]
    assert {path.name for path in data_files} <= {"_manifest.json"}  # It has "applications".
    assert "stale" not in run_command(capsys, "status")
