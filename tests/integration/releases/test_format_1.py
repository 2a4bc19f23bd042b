"""A warehouse that release 0.1.0 wrote. Every release must open, show, roll back and rerun it.

20150801 has both jobs and a backup of each. 20150802 was run with FILTERS and has a bad line.
The archive also holds the logs of the live versions. Never regenerate it.
"""

import tarfile
from pathlib import Path

import pytest

from incommon.config_loader import make_settings
from incommon.lookup.history import History
from incommon.storage.folder import FolderStorage
from tests.support.fixtures.airflow import Project
from tests.support.pipeline import find_files_containing

USERS, PICTURES = "similar_users", "picture_relations"
FILTERS = "--ignore-items preinstalled.txt --min-items 2 --top-k 1 --max-items 4 --min-common 2"
LIVE = {
    USERS: ["0.000000\t张三\t李四", "0.200000\tann\tbob"],
    PICTURES: ["p2\tp3\tp1,p4", "p2\tp5\tp4,p6", "p3\tp5\tp4"],
}
BACKUP = {USERS: [], PICTURES: ["p2\tp3\tp1,p4"]}
FILTERED = {
    USERS: ["0.000000\tann\tbob", "0.000000\tbob\tann", "0.250000\tcat\tann"],
    PICTURES: ["p2\tp3\tp1,p4"],
}


@pytest.fixture
def project(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "support/releases/format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="tar")
    return Project(tmp_path).configure()


def read_rows(project, name):
    return {job: project.read_rows(job, name) for job in (USERS, PICTURES)}


def test_its_days_open(project):
    days = History().load_days(make_settings(), FolderStorage(project.root), 9).days
    assert [day.day.day for day in days] == [2, 1]
    for day in days:
        assert [day.jobs[job].live.status for job in (USERS, PICTURES)] == ["published"] * 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("ann --date 20150801", "0.800  bob\n       shared (4): chat, mail, maps, music\n"),
        ("张三 李四 --date 20150801", "They are a published pair"),
        ("p2 --date 20150801", "p3\n       2 owners: p1, p4\n\np5\n       2 owners: p4, p6\n"),
        ("cat", "0.750  ann\n       shared (3): chat, mail, maps\n"),
        ("dan", "min_items"),
        ("p2 p5", "min_common asks for 2"),
    ],
)
def test_its_days_are_shown(project, arguments, expected):
    assert expected in project.run_command("show", *arguments.split()).stdout


def test_a_day_is_rolled_back_and_forth(project):
    project.run_command("rollback", "20150801")
    assert (read_rows(project, "20150801"), read_rows(project, "20150801-old")) == (BACKUP, LIVE)
    project.run_command("rollback", "20150801")
    assert (read_rows(project, "20150801"), read_rows(project, "20150801-old")) == (LIVE, BACKUP)


def test_its_days_are_run_again(project):
    project.run_command(
        "run", "20150801", "--method", "minhash"
    )  # The original method gives the same result.
    assert (read_rows(project, "20150801"), read_rows(project, "20150801-old")) == (LIVE, BACKUP)
    project.run_command("run", "20150802", *FILTERS.split(), "--max-bad-lines", 1)
    assert read_rows(project, "20150802") == FILTERED


def test_an_owner_is_erased_from_it(project):
    project.run_command("erase", "张三", "p1", "--yes")
    assert read_rows(project, "20150801") == {
        USERS: ["0.200000\tann\tbob"],
        PICTURES: ["p2\tp3\tp4", "p2\tp5\tp4,p6", "p3\tp5\tp4"],
    }
    assert not find_files_containing(project.root, "张三")
