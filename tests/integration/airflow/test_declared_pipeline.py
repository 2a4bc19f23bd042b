"""Three declared inputs and six declared jobs give the commands' rows, on both engines."""

import json
import shutil
import uuid
from datetime import date

import pytest

from incommon.catalog.manifest import Manifest
from incommon.catalog.paths import get_live_directory
from incommon.config_loader import load_settings, make_settings
from incommon.storage.connect import open_storage
from incommon_airflow.factory import make_dag
from tests.support.algorithms import compute_command_rows, format_set_lines, generate_set_lines
from tests.support.fixtures.airflow import Project, read_published_rows

CONFIG = """
quiet_period = 0
retries = 0

[input.purchases]
log = "purchases/dt=YYYY-MM-DD/*"
columns = ["customer", "sku"]
where = ["event=purchase"]
owner_label = "customer"
item_label = "product"

[input.follows]
log = "follows_YYYYMMDD.txt"
items_are_owners = true
item_label = "account"

[input.playlists]
log = "playlists_YYYYMMDD.jsonl"
columns = ["playlist.id", "tracks"]
owner_label = "playlist"
item_label = "track"

[job.also_bought]
algorithm = "nearest"
input = "purchases"
of = "items"
top_k = 3

[job.suggestions]
algorithm = "recommend"
input = "purchases"
top_k = 4

[job.rings]
algorithm = "groups"
input = "purchases"
threshold = 0.8

[job.mutual_follows]
algorithm = "relations"
input = "follows"

[job.copies]
algorithm = "similar"
input = "playlists"
threshold = 0.6

[job.nearest_playlists]
algorithm = "nearest"
input = "playlists"
top_k = 2
"""
PURCHASES, FOLLOWS = "purchases/dt=2015-08-01/part-0.csv", "follows_20150801.txt"
PLAYLISTS = "playlists_20150801.jsonl"
READ_OPTIONS = {
    PURCHASES: "--columns customer,sku --where event=purchase",
    FOLLOWS: "--items-are-owners",
    PLAYLISTS: "--columns playlist.id,tracks",
}
COMMANDS = {
    "also_bought": (PURCHASES, "nearest --of items --top-k 3"),
    "suggestions": (PURCHASES, "recommend --top-k 4"),
    "rings": (PURCHASES, "groups --threshold 0.8"),
    "mutual_follows": (FOLLOWS, "relations"),
    "copies": (PLAYLISTS, "similar --threshold 0.6"),
    "nearest_playlists": (PLAYLISTS, "nearest --top-k 2"),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("declared"))
    project.home.config.write_text(CONFIG)
    events = [
        f"{'view' if (owner_index + item_index) % 9 == 0 else 'purchase'},{owner},{item}\n"
        for owner_index, (owner, items) in enumerate(generate_set_lines(150, seed=1))
        for item_index, item in enumerate(items)
    ]
    follows = [(f"账号{n}", [f"账号{n * k % 40}" for k in (2, 3, 5, 7)]) for n in range(40)]
    playlists = [
        json.dumps({"playlist": {"id": owner}, "tracks": items}) + "\n"
        for owner, items in generate_set_lines(100, seed=2)
    ]
    (project.inbox / PURCHASES).parent.mkdir(parents=True)
    (project.inbox / PURCHASES).write_text("event,customer,sku\n" + "".join(events), "utf-8")
    (project.inbox / FOLLOWS).write_text(format_set_lines(follows), "utf-8")
    (project.inbox / PLAYLISTS).write_text("".join(playlists), "utf-8")
    return project


@pytest.fixture(scope="module")
def expected_rows(project, tmp_path_factory):
    directory, rows = tmp_path_factory.mktemp("commands"), {}
    for job_name, (path, command_line) in COMMANDS.items():
        command, *options = f"{command_line} {READ_OPTIONS[path]}".split()
        log_path = directory / path.rpartition("/")[2]
        shutil.copy(project.inbox / path, log_path)
        rows[job_name] = compute_command_rows(directory, command, log_path, *options)
        assert len(rows[job_name]) > 5
    return rows


def load_manifests(root):
    return {job: Manifest.load(root, get_live_directory(job, date(2015, 8, 1))) for job in COMMANDS}


def test_the_local_engine_gives_the_commands_rows(project, expected_rows):
    project.run_command("run", "20150801")

    assert {job: project.read_rows(job, "20150801") for job in COMMANDS} == expected_rows
    root = open_storage(str(project.root), make_settings())
    assert load_manifests(root)["also_bought"].declaration.item_label == "product"
    assets = project.query_database(
        "select name from asset_event join asset on asset.id = asset_id"
    )
    assert sorted(assets) == sorted((f"incommon_{job}",) for job in COMMANDS)


@pytest.mark.cluster
def test_yarn_gives_the_commands_rows_from_an_inbox_on_hdfs(
    project, expected_rows, yarn_cluster, archive_url
):
    root_url = yarn_cluster.get_url(uuid.uuid4().hex)
    variables = yarn_cluster.environment | {"INCOMMON_ROOT": root_url}
    # Without the URLs, only the Airflow connection leads to HDFS.
    root = open_storage(
        root_url, make_settings(webhdfs_urls=variables.pop("INCOMMON_WEBHDFS_URLS"))
    )
    for path in READ_OPTIONS:
        root.write(f"_inbox/{path}", [(project.inbox / path).read_bytes()])

    options = ["--inbox", root.get_url("_inbox"), "--archive", archive_url]
    report = Project(project.directory, variables).run_command("run", "20150801", *options).stderr

    assert root.get_url(f"_inbox/{FOLLOWS}") in report
    assert {job: read_published_rows(root, job, "20150801") for job in COMMANDS} == expected_rows
    for manifest in load_manifests(root).values():
        application_ids = manifest.applications.values()
        assert application_ids and all(application in report for application in application_ids)


def test_the_dag_has_one_staging_task_for_each_input_and_offers_the_declared_settings(project):
    dag = make_dag("declared", config=project.home.config)

    assert {
        task.task_id: (task.task_display_name, task.job_names)
        for task in dag.tasks
        if task.task_id.endswith(".stage")
    } == {
        "also_bought.stage": ("stage (purchases)", ["also_bought", "suggestions", "rings"]),
        "mutual_follows.stage": ("stage (follows)", ["mutual_follows"]),
        "copies.stage": ("stage (playlists)", ["copies", "nearest_playlists"]),
    }
    assert dag.get_task("copies.wait_for_log").task_display_name == "wait_for_log (playlists)"
    params = {"rings_threshold": 0.5, "purchases_where": "event=view", "follows_window_days": 2}
    assert params.keys() <= dag.params.keys()
    assert load_settings(params, project.home.config).get_job("rings").options.threshold == 0.5
    assert not [name for name in dag.params if name.startswith(("app_", "similar_users_"))]
