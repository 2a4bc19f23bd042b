"""The Hadoop engine and mrjob's Hadoop runner give the command's rows on YARN."""

import pytest

from incommon.config_loader import load_settings, make_settings
from incommon.pipeline.steps import run_step
from tests.support import algorithms, engines
from tests.support.algorithms import compute_engine_rows
from tests.support.engines import CASES, RELATIONS, SIMILAR, compute_expected_rows

pytestmark = pytest.mark.cluster
LINES = engines.LINES


@pytest.mark.long
@pytest.mark.parametrize(
    ("case", "reducer_count"), [*((case, 7) for case in CASES), ("minhash", 1), ("relations", 1)]
)
def test_rows_and_counters_equal_the_local_ones(
    hadoop_environment, small_partitions, tmp_path, log, case, reducer_count
):
    job, values = CASES[case]
    settings = load_settings(values | {"reducers": reducer_count})
    rows, manifest = compute_engine_rows(settings, job, log)
    assert rows == compute_expected_rows(tmp_path, job, log, values)
    _, local = compute_engine_rows(make_settings(root=str(tmp_path / "root"), **values), job, log)
    del local.counters["parts"]
    local.counters.pop("candidates", None)
    assert local.counters.items() <= manifest.counters.items()
    assert manifest.similarity_histogram == local.similarity_histogram
    assert manifest.counters["parts"] == reducer_count


@pytest.mark.long
def test_routes_are_stored_by_range_of_files_and_are_no_side_input(
    hadoop_environment, small_partitions, log
):
    run = algorithms.create_staged_run(load_settings({"reducers": 2}), SIMILAR, log)
    run_step(run, step := run.job.step_names[0], tuning=algorithms.ENGINE_TUNING)
    side_input = run.storage.list(f"{run.work_directory}/{step}")
    assert {(info.name, info.size) for info in side_input} == {
        ("_SUCCESS", 0),
        ("part-00000", 0),
        ("part-00001", 0),
    }
    ranges = run.storage.list(f"{run.work_directory}/{step}_ranges")
    assert len(ranges) > 1
    for directory in ranges:
        assert [info.size > 0 for info in run.storage.list(directory.path)] == [True, True]


@pytest.mark.long
def test_a_non_ascii_root_on_a_node_without_a_locale(hadoop_environment, tmp_path, log):
    root = hadoop_environment["INCOMMON_ROOT"] + "/数据"
    settings = load_settings({"root": root, "jobconf": ["yarn.app.mapreduce.am.env.LANG=C"]})
    rows, _ = compute_engine_rows(settings, RELATIONS, log)
    assert rows == compute_expected_rows(tmp_path, RELATIONS, log, {})


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "job", "values", "reducer_count"),
    [
        ("livejournal_friends.txt", SIMILAR, {"threshold": "0.5"}, 7),
        ("gowalla.txt", SIMILAR, {"threshold": "0.5", "method": "exact"}, 1),
        ("amazon_video.csv", SIMILAR, {"columns": "2,1", "method": "estimate"}, 7),
        ("ca-GrQc.txt", RELATIONS, {}, 7),
        ("gowalla.txt", RELATIONS, {}, 1),
    ],
)
def test_real_files(hadoop_environment, real_files, tmp_path, name, job, values, reducer_count):
    settings = load_settings(values | {"reducers": reducer_count})
    rows, _ = compute_engine_rows(settings, job, real_files / name)
    assert rows == compute_expected_rows(tmp_path, job, real_files / name, values)


@pytest.mark.parametrize(
    ("job", "reducer_count"), [(RELATIONS, 1), pytest.param(SIMILAR, 10, marks=pytest.mark.long)]
)
def test_parquet_parts(hadoop_environment, tmp_path, job, reducer_count):
    """Ten reducers are more than there are output partitions, so some get no input."""
    values = {"columns": "1,2", "output_format": "parquet", "reducers": reducer_count}
    engines.assert_ids_with_commas_are_stored(load_settings(values), job, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("job", [SIMILAR, RELATIONS])
def test_mrjobs_hadoop_runner(hadoop_environment, yarn_cluster, monkeypatch, tmp_path, log, job):
    monkeypatch.setenv("HADOOP_CLIENT_OPTS", "-verbose:gc")
    url = yarn_cluster.get_url(f"standalone-{job}.log")
    yarn_cluster.run_command("hadoop", "fs", "-put", str(log), url)
    rows = engines.run_standalone_job(job, "-r", "hadoop", "--reducers", "2", url)
    assert rows == compute_expected_rows(tmp_path, job, log, {})
