"""The local engine gives the command's rows."""

import pytest

from incommon.catalog.manifest import Manifest
from incommon.config_loader import make_settings
from incommon.errors import Refusal
from incommon.jobs import Job
from incommon.pipeline.steps import run_checks, run_steps
from tests.support import engines
from tests.support.algorithms import compute_engine_rows, create_staged_run
from tests.support.engines import CASES, RELATIONS, SIMILAR, assert_ids_with_commas_are_stored

LINES = engines.LINES


@pytest.mark.parametrize("case", CASES)
def test_the_rows_equal_the_commands(small_partitions, tmp_path, log, case):
    job, values = CASES[case]
    settings = make_settings(root=str(tmp_path / "root"), **values)
    rows, manifest = compute_engine_rows(settings, job, log)
    assert rows == engines.compute_expected_rows(tmp_path, job, log, values)
    assert manifest.counters["rows"] == len(rows)


def test_an_input_without_pairs_gives_no_rows(tmp_path, log):
    log.write_text("u1 a\nu2 b\n")
    settings = make_settings(root=str(tmp_path / "root"))
    assert [compute_engine_rows(settings, job, log)[0] for job in Job] == [[] for _ in Job]


def test_running_a_step_again_discards_the_check_results(tmp_path, log):
    run = create_staged_run(make_settings(root=str(tmp_path / "root")), RELATIONS, log)
    run_steps(run)
    run_checks(run)
    assert Manifest.load(run.storage, run.output_directory).checks
    run_steps(run)
    assert Manifest.load(run.storage, run.output_directory).checks == []


@pytest.mark.parametrize("job", Job)
def test_parquet_parts_store_ids_with_commas(tmp_path, job):
    settings = make_settings(root=str(tmp_path / "root"), columns="1,2", output_format="parquet")
    assert_ids_with_commas_are_stored(settings, job, tmp_path)


def test_tsv_parts_store_ids_with_commas_except_in_a_list(tmp_path):
    settings = make_settings(root=str(tmp_path / "root"), columns="1,2")
    assert_ids_with_commas_are_stored(settings, SIMILAR, tmp_path)
    with pytest.raises(Refusal, match=r'Jr\..*output_format = "parquet"'):
        assert_ids_with_commas_are_stored(settings, RELATIONS, tmp_path)
