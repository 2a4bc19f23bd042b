"""A root has one pipeline."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from incommon.catalog.identity import PipelineIdentity, claim_root, validate_root_dag_id
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.storage.folder import FolderStorage


@pytest.fixture
def claim_as(tmp_path):
    """Return a function that claims a root for the project in the directory `project`."""

    def claim_as(
        dag_id="incommon_daily",
        project="a",
        inbox=None,
        root="root",
        is_manual_run=False,
        **options,
    ):
        inbox, root = tmp_path / (inbox or f"{project}/inbox"), tmp_path / root
        settings = make_settings(inbox=str(inbox), root=str(root), **options)
        owner = PipelineIdentity.from_settings(
            dag_id, tmp_path / project / "incommon.toml", settings
        )
        claim_root(FolderStorage(root), settings, owner, is_manual_run)
        return owner

    return claim_as


def get_advised_code(claim_as, *pipeline):
    with pytest.raises(Refusal) as refusal:
        claim_as(*pipeline)
    return re.search(r'take_over = "(.+)"', str(refusal.value))[1]


@pytest.mark.parametrize(
    "other",
    [
        {"dag_id": "second"},
        {"project": "another airflow"},
        {"project": "another project", "is_manual_run": True},
        {"dag_id": "second", "project": "b", "inbox": "a/inbox", "is_manual_run": True},
    ],
)
def test_another_pipeline_is_refused(claim_as, other):
    claim_as()
    with pytest.raises(Refusal, match="belongs to the DAG incommon_daily, with the settings"):
        claim_as(**other)


def test_the_same_pipeline_may_change_its_inbox_or_its_file_or_move(claim_as, tmp_path):
    claim_as("eu", root="a/root")
    claim_as("eu", root="a/root", inbox="corrected")
    claim_as("eu", root="a/root", project="next version", inbox="a/inbox")
    claim_as(root="a/root", is_manual_run=True)
    (tmp_path / "a").rename(tmp_path / "moved")
    claim_as("eu", root="moved/root", project="moved")
    with pytest.raises(Refusal, match="belongs to the DAG eu"):
        claim_as(root="moved/root", project="moved")


def test_a_renamed_dag_takes_over_once_and_a_copy_of_its_settings_does_not(claim_as):
    claim_as("old")
    code = get_advised_code(claim_as, "new")
    claim_as("new", take_over=code)
    claim_as("new")
    for dag_id in ("old", "copy"):
        with pytest.raises(Refusal, match="belongs to the DAG new"):
            claim_as(dag_id, take_over=code)


def test_results_without_a_record_are_the_default_dags(claim_as, tmp_path):
    root = FolderStorage(tmp_path / "root")
    root.make_directory("similar_users/meta/20150801")
    with pytest.raises(Refusal, match="another pipeline"):
        validate_root_dag_id(root, PipelineIdentity("new", "", "", ""))
    validate_root_dag_id(root, PipelineIdentity("incommon_daily", "", "", ""))

    new = claim_as("new", take_over=get_advised_code(claim_as, "new"))
    validate_root_dag_id(root, new)
    with pytest.raises(Refusal, match="another pipeline"):
        validate_root_dag_id(root, PipelineIdentity("incommon_daily", "", "", ""))


def test_exactly_one_of_concurrent_claims_succeeds(claim_as, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(claim_as, f"dag{number}") for number in range(8)]
    errors = [type(future.exception()) for future in futures]
    assert errors.count(Refusal) == 7 and type(None) in errors
    assert [path.name for path in (tmp_path / "root").iterdir()] == ["_pipeline"]
