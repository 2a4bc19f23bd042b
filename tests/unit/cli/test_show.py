"""`incommon show`, as a process."""

import json

import pytest

from incommon.cli.main import main
from incommon.config_loader import make_settings
from tests.support.fixtures.airflow import Project
from tests.support.fixtures.terminal import capture_terminal
from tests.support.published_outputs import PICTURES, USERS, publish_sets

HOSTILE = "\x1b[2J\x07\u202eeve\x9b"
APPS = {"ann": set("abcd"), "-bob": set("abcde"), HOSTILE: set("abc"), "dan": set("ax")}
LINKS = {"p1": {"p2", "p3"}, "p4": {"p2", "p3", "p5"}}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("show"))
    for job, sets in ((USERS, APPS), (PICTURES, LINKS)):
        publish_sets(make_settings(root=str(project.root), method="exact"), job, sets)
    return project


def test_a_user(project):
    assert project.run_command("show", "ann", "--limit", 1).stdout == (
        "User ann on 2015-08-01\n"
        "Has 4 apps, and 2 matches at a similarity of 0.7 or more.\n\n"
        "0.800  -bob\n"
        "       shared (4): a, b, c, d\n"
        "       only -bob (1): e\n\n"
        "And 1 more; --limit shows more of them.\n"
    )


def test_a_picture(project):
    assert project.run_command("show", "p2", "--date", "20150801").stdout == (
        "Picture p2 on 2015-08-01\n"
        "Listed by 2 owners, and related to 2 pictures.\n\n"
        "p3\n       2 owners: p1, p4\n\n"
        "p5\n       1 owner: p4\n"
    )


def test_two_users_who_are_not_a_pair(project):
    assert project.run_command("show", "--", "-bob", "dan").stdout == (
        "-bob and dan on 2015-08-01\n"
        "They share 1 of 6 apps. They are not a published pair: "
        "that is below the threshold of 0.7.\n\n"
        "Jaccard similarity 0.167\n"
        "shared (1): a\nonly -bob (4): b, c, d, e\nonly dan (1): x\n"
    )


def test_ids_are_escaped_on_a_terminal_and_unchanged_in_a_pipe(project):
    with capture_terminal() as (_, received):
        assert main(["show", "ann", f"--root={project.root}"]) == 0
        assert main(["show", HOSTILE + "?", f"--root={project.root}"]) == 1
    text = received.getvalue().decode()
    document = project.run_command("show", "ann", "--json").stdout
    assert (text + document).replace("\n", "").isprintable()
    assert r"0.750  \x1b[2J\x07\u202eeve\x9b" in text
    assert f"0.750  {HOSTILE}" in project.run_command("show", "ann").stdout
    (answer,) = json.loads(document)
    assert (answer["job"], answer["kind"], answer["total"]) == ("similar_users", "user", 2)
    assert [match["other"] for match in answer["matches"]] == ["-bob", HOSTILE]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["zed"], "no user 'zed' on 2015-08-01; no picture 'zed' on 2015-08-01"),
        (["ann", "--job", "picture_relations"], "no picture 'ann' on 2015-08-01"),
        (["ann", "--date", "2015-08-02"], "nothing is published for 2015-08-02; the newest"),
        (["ann", "--date", "monday"], "'monday' is not a date"),
        (["ann", "--limit", "0"], "the limit must be from 1 to 1,000"),
    ],
)
def test_a_failure_is_one_line(project, words, message):
    result = project.run_command("show", *words, status=1)
    assert result.stderr.startswith(f"incommon: {message}")
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


def test_it_loads_no_heavy_library(project):
    traced = Project(project.directory, {"PYTHONPROFILEIMPORTTIME": "1"})
    lines = traced.run_command("show", "ann").stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "incommon.lookup.search" in imported
    assert not imported & {"airflow", "duckdb", "numba", "numpy", "requests"}


@pytest.mark.cluster
def test_on_hdfs(hdfs_settings, tmp_path):
    publish_sets(hdfs_settings, PICTURES, LINKS)
    project = Project(tmp_path).configure(
        root=hdfs_settings.root, webhdfs_urls=hdfs_settings.webhdfs_urls
    )
    assert "shared (2): p1, p4" in project.run_command("show", "p2", "p3").stdout
