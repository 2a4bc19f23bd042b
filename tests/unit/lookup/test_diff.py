"""`incommon diff` and a day's highlights, against the rows of both days compared in Python."""

import random
from collections import Counter
from datetime import timedelta

import pytest

from incommon.algorithms import similar
from incommon.catalog.outputs import MAX_HIGHLIGHT_ENTRIES, Highlights
from incommon.catalog.paths import get_live_directory
from incommon.cli.main import main
from incommon.config_loader import make_settings
from incommon.jobs import Job
from incommon.lookup.diff import find_directories, open_comparison
from incommon.registry import get_algorithm
from tests.support.configuration import get_job, override_settings
from tests.support.fixtures.airflow import Project
from tests.support.fixtures.terminal import capture_terminal
from tests.support.joins import set_tuning
from tests.support.published_outputs import DAY, PICTURES, USERS, make_clustered_sets, publish_sets

LATER = DAY + timedelta(3)
BEFORE = make_clustered_sets() | {"\ufeffmark": {'"q"', "#", "\\N"}, "NULL": {'"q"', "#", "\\N"}}
BEFORE |= {"removed": {"gone", "too"}}
generator = random.Random(3)
AFTER = {
    owner: items | {"new"} if generator.random() < 0.3 else items
    for owner, items in BEFORE.items()
    if owner != "removed" and generator.random() < 0.9
} | {"added": BEFORE["1"]}


def read_lines_by_key(storage, job, day):
    """Return each line of the day's parts, by the fields that identify it."""
    parts = [
        file for file in storage.list(get_live_directory(job, day)) if file.name.startswith("part")
    ]
    lines = b"".join(storage.read(part.path) for part in parts).decode().split("\n")[:-1]
    keys = [index for index, column in enumerate(get_job(job).columns) if column.in_key]
    return {tuple(line.split("\t")[index] for index in keys): line for line in lines}


def compute_expected_diff(storage, job):
    old, new = read_lines_by_key(storage, job, DAY), read_lines_by_key(storage, job, LATER)
    return "".join(
        f"-\t{old[key]}\n" if key not in new else f"{'~' if key in old else '+'}\t{new[key]}\n"
        for key in sorted(old | new)
        if old.get(key) != new.get(key)
    )


def publish_two_days(settings, jobs, later_format="tsv"):
    for job in jobs:
        publish_sets(settings, job, BEFORE)
        storage = publish_sets(
            override_settings(settings, output_format=later_format), job, AFTER, LATER
        ).storage
    return storage


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("it's [a] diff*"))
    project.storage = publish_two_days(make_settings(root=str(project.root)), Job)
    return project


def test_every_job(project):
    expected = {job: compute_expected_diff(project.storage, job) for job in Job}
    result = project.run_command("diff", LATER)
    assert result.stdout == "".join(expected.values())
    for job, lines in expected.items():
        added, dropped, changed = (f"\n{lines}".count(f"\n{sign}\t") for sign in "+-~")
        assert added and dropped and changed
        counts = f"{added:,} added, {dropped:,} dropped, {changed:,} changed"
        assert f"{job}, 2015-08-01 to 2015-08-04: {counts}\n" in result.stderr
    assert project.run_command("diff", DAY, LATER, "--job", USERS).stdout == expected[USERS]
    assert project.run_command("diff", DAY, DAY, "--job", USERS).stdout == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([DAY, "--job", USERS], "similar_users has no published day before 2015-08-01"),
        ([DAY, "20150802"], "similar_users is not published for 2015-08-02; picture_relations is"),
        ([LATER, DAY], "2015-08-01 is before 2015-08-04"),
    ],
)
def test_a_failure_is_one_line(project, arguments, message):
    result = project.run_command("diff", *arguments, status=1)
    assert result.stderr.startswith(f"incommon: {message}")
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


def test_other_settings_no_rows_and_a_truncated_part(tmp_path):
    project = Project(tmp_path)
    settings = make_settings(root=str(project.root))
    publish_sets(override_settings(settings, min_common=500), PICTURES, BEFORE)
    storage = publish_sets(settings, PICTURES, AFTER, LATER).storage
    result = project.run_command("diff", LATER)
    assert result.stdout == compute_expected_diff(storage, PICTURES)
    assert "similar_users is not published for 2015-08-04\n" in result.stderr
    assert "The days differ in the settings min_common\n" in result.stderr
    storage.write(f"{get_live_directory(PICTURES, LATER)}/part-00000", [b"a\tb\tc\n"])
    assert "is corrupt" in project.run_command("diff", LATER, status=1).stderr


def test_from_a_day_in_tsv_to_one_in_parquet(project, tmp_path):
    mixed = Project(tmp_path)
    storage = publish_two_days(make_settings(root=str(mixed.root)), Job, later_format="parquet")
    expected = "".join(compute_expected_diff(project.storage, job) for job in Job)
    assert mixed.run_command("diff", LATER).stdout == expected
    for directory in (get_live_directory(job, LATER) for job in Job):
        assert Highlights.load(storage, directory) == Highlights.load(project.storage, directory)


@pytest.mark.cluster
def test_on_hdfs(project, hdfs_settings, tmp_path):
    publish_two_days(hdfs_settings, [PICTURES], later_format="parquet")
    expected = compute_expected_diff(project.storage, PICTURES)
    project = Project(tmp_path).configure(
        root=hdfs_settings.root, webhdfs_urls=hdfs_settings.webhdfs_urls
    )
    assert project.run_command("diff", LATER).stdout == expected


def rank_entries(storage, job, day):
    """Return every highlight entry of the day's rows with its figure, best first."""
    rows = [line.split("\t") for line in read_lines_by_key(storage, job, day).values()]
    if job is USERS:
        figures = {tuple(sorted(row[1:])): round(1 - float(row[0]), 6) for row in rows}
    elif job is PICTURES:
        figures = {tuple(row[:2]): row[2].count(",") + 1 for row in rows}
    elif get_algorithm(get_job(job)).ranking.figure_column:
        figures = {tuple(sorted(row[:2])): int(row[3]) for row in rows}
    else:
        figures = Counter((row[1],) for row in rows)
    ranked = sorted(figures.items(), key=lambda entry: (-entry[1], entry[0]))
    return [[list(ids), figure] for ids, figure in ranked]


@pytest.mark.parametrize("job", [job for job in Job if get_algorithm(get_job(job)).ranking])
def test_highlights_and_new_entries(project, job):
    storage = project.storage
    old, new = (rank_entries(storage, job, day) for day in (DAY, LATER))
    best = Highlights.load(storage, get_live_directory(job, LATER)).best
    assert list(map(list, best)) == new[:MAX_HIGHLIGHT_ENTRIES]
    old_ids = {tuple(ids) for ids, _ in old}
    added = [(ids, figure) for ids, figure in new if tuple(ids) not in old_ids]
    dropped_count = len(old) - len(new) + len(added)
    directories = find_directories(storage, get_job(job), LATER)
    with open_comparison(storage, get_job(job), *directories) as comparison:
        expected = (len(added), dropped_count, added[:MAX_HIGHLIGHT_ENTRIES])
        assert comparison.find_new_entries() == expected


@pytest.mark.parametrize(("job", "top_k"), [(USERS, None), (USERS, 3), (PICTURES, None)])
def test_highlights_cover_every_batch(tmp_path, monkeypatch, job, top_k):
    """The best rows come last, with ties between ids that differ only after eight bytes."""
    set_tuning(monkeypatch, similar.ALGORITHM, match_batch_owners=7)
    sets = {f"a{n}": {f"own{n}", *"abcdefgh"} for n in range(40)}
    sets |= {"hub": {f"picture{n}" for n in range(400)}}
    sets |= {f"zzzzzzzzé{n}": {f"zzzzzzzz{k}" for k in range(12)} for n in range(50)}
    storage = publish_sets(make_settings(root=str(tmp_path), top_k=top_k), job, sets).storage
    expected = rank_entries(storage, job, DAY)[:MAX_HIGHLIGHT_ENTRIES]
    assert expected[0][0][0].startswith("z")
    best = Highlights.load(storage, get_live_directory(job, DAY)).best
    assert list(map(list, best)) == expected


def test_changed_rows_are_escaped_only_on_a_terminal(tmp_path, capsys):
    settings = make_settings(root=str(tmp_path))
    publish_sets(settings, USERS, {"ann": {"a"}, "bob": {"a"}})
    publish_sets(settings, USERS, {"ann": {"a"}, "\x1b[2J": {"a"}}, LATER)
    arguments = ["diff", str(LATER), f"--root={tmp_path}"]
    with capture_terminal() as (_, received):
        assert main(arguments) == 0
    assert b"+\t0.000000\t\\x1b[2J\tann\n" in received.getvalue()
    assert main(arguments) == 0
    assert "+\t0.000000\t\x1b[2J\tann\n" in capsys.readouterr().out
