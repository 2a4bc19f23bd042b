"""The checks, on the outputs of staging and the engines."""

import pytest

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.config_loader import load_settings
from incommon.jobs import Job
from incommon.pipeline import steps
from incommon.pipeline.staging import stage_files
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage
from tests.support.configuration import override_settings
from tests.support.manual_outputs import (
    DAY,
    SMALL_LIMITS,
    assert_checks_pass,
    generate_clustered_sets,
    get_check_failures,
    read_rows,
    run_checks,
)

SIMILAR, RELATIONS = Job.SIMILAR_USERS, Job.PICTURE_RELATIONS


def compute_output(settings, job, count=40):
    storage = open_storage(settings.root, settings)
    lines = (
        f"{owner}\t{','.join(items)}\n" for owner, items in generate_clustered_sets(count).items()
    )
    # In an input file, a quote starts a quoted field.
    storage.write("log", ["".join(lines).replace('"', "").encode()])
    run = JobRun(settings, storage, job, DAY, "real")
    stage_files([run], storage, ["log"])
    steps.run_steps(run)
    return run


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": "exact", "threshold": "2/3"},
        {"method": "estimate"},
        {"method": "estimate", "hash_type": "linear", "num_hashes": 40, "seed": 7},
        {"method": "estimate", "top_k": 1},
        {"top_k": 2},
        {"min_items": 8},
    ],
    ids=str,
)
def test_a_similar_output_passes(settings, options, limits):
    run = compute_output(override_settings(settings, **options), SIMILAR)
    assert_checks_pass(run, **limits)
    assert Manifest.load(run.storage, run.output_directory).recall["found"] > 40


@pytest.mark.parametrize("options", [{}, {"min_common": 3}, {"max_items": 9}], ids=str)
def test_a_relations_output_passes(settings, options, limits):
    run = compute_output(override_settings(settings, **options), RELATIONS)
    assert_checks_pass(run, **limits)
    assert len(read_rows(run)) > 500


def test_an_estimate_is_recomputed_from_signatures(settings, limits):
    run = compute_output(override_settings(settings, method="estimate"), SIMILAR)
    with run.record_step("change the hashes") as manifest:
        manifest.settings["seed"] += 1
    assert get_check_failures(run, **limits).keys() == {"recomputed"}


def test_the_recall_of_an_estimate_is_measured_but_never_fails(settings):
    run = compute_output(override_settings(settings, method="estimate"), SIMILAR)
    run.storage.write(f"{run.work_directory}/true_pairs.tsv", [b"owner2\towner30\t0.0\n"])
    [recall] = [check for check in run_checks(run) if check.status != "passed"]
    assert (recall.status, recall.detail[:13]) == ("flagged", "found 0 of 1 ")


def test_losing_the_few_rows_of_a_public_data_set_fails_recall(settings, real_files):
    run = JobRun(settings, open_storage(settings.root, settings), SIMILAR, DAY, "real")
    stage_files([run], FolderStorage(real_files), ["gowalla.txt"])
    steps.run_steps(run)
    assert assert_checks_pass(run)["count"].startswith("41 rows")

    with run.record_step("lose all rows") as manifest:
        run.storage.write(f"{run.output_directory}/part-00000", [])
        manifest.counters |= {"rows": 0, "output_bytes": 0}
        manifest.similarity_histogram = []
    assert get_check_failures(run).keys() == {"recall"}


@pytest.mark.cluster
@pytest.mark.long
@pytest.mark.parametrize("top_k", [None, 2])
def test_reducers_write_each_partition_contiguously(hadoop_environment, top_k):
    run = compute_output(load_settings({"reducers": 3, "top_k": top_k}), SIMILAR, count=120)
    assert "in a sample of" in assert_checks_pass(run, **SMALL_LIMITS)["recall"]
    assert Manifest.load(run.storage, run.output_directory).recall["found"] > 40
