"""`python -m mr_jobs.NAME` gives the command's rows with mrjob's inline and local runners."""

import io
import subprocess
import sys

import pytest

from incommon.algorithms import similar
from mr_jobs import shuffle
from mr_jobs.picture_relations import PictureRelations
from mr_jobs.similar_users import SimilarUsers
from mr_jobs.user_groups import UserGroups
from tests.support import engines
from tests.support.algorithms import compute_command_rows, parse_rows
from tests.support.engines import CASES, RELATIONS, SIMILAR, compute_expected_rows
from tests.support.joins import set_tuning

LINES = engines.LINES


def run_inline(job_class, log, *arguments):
    job = job_class(["-q", "--no-conf", *arguments, str(log)])
    job.sandbox(stdout=io.BytesIO()).execute()
    return parse_rows(job.stdout.getvalue())


@pytest.mark.parametrize(
    ("case", "reducer_count"),
    [
        *((case, 7) for case in CASES),
        ("minhash", 1),
        ("exact", 1),
        ("exact", 50),
        ("relations", 50),
    ],
)
def test_the_inline_runner(small_partitions, tmp_path, log, case, reducer_count):
    job, values = CASES[case]
    arguments = engines.format_arguments(values | {"reducers": reducer_count})
    rows = run_inline(SimilarUsers if job is SIMILAR else PictureRelations, log, *arguments)
    assert rows == compute_expected_rows(tmp_path, job, log, values)


@pytest.mark.parametrize("case", ["minhash", "exact"])
def test_more_sets_than_fit_in_a_partition(small_partitions, monkeypatch, tmp_path, log, case):
    set_tuning(monkeypatch, similar.ALGORITHM, partition_bytes=50_000)
    test_the_inline_runner(small_partitions, tmp_path, log, case, 2)


@pytest.mark.parametrize("job", [SIMILAR, pytest.param(RELATIONS, marks=pytest.mark.long)])
def test_the_local_runner(tmp_path, log, job):
    rows = engines.run_standalone_job(job, "-r", "local", log)
    assert rows == compute_expected_rows(tmp_path, job, log, {})


@pytest.mark.parametrize(
    ("job_class", "command"), [(PictureRelations, "relations"), (UserGroups, "groups")]
)
def test_a_reducer_gets_several_partitions(
    small_partitions, monkeypatch, tmp_path, log, job_class, command
):
    receive_blocks, partition_counts = shuffle.receive_blocks, []

    def count_partitions(protocol):
        partition_counts.append(0)
        for partition in receive_blocks(protocol):
            partition_counts[-1] += 1
            yield partition

    monkeypatch.setattr(shuffle, "receive_blocks", count_partitions)
    rows = run_inline(job_class, log, "--num-cores=1", "--reducers=1")
    assert partition_counts[0] >= 2
    assert rows == compute_command_rows(tmp_path, command, log)


def test_max_item_share_counts_the_items_of_all_staged_files(small_partitions, tmp_path, log):
    option = "--max-item-share=0.1"
    rows = run_inline(PictureRelations, log, option)
    assert rows == compute_command_rows(tmp_path, "relations", log, option)
    assert rows != compute_command_rows(tmp_path, "relations", log)


@pytest.mark.parametrize(
    "arguments", [[], ["--max-item-share=0.9"]], ids=["one pass", "two passes"]
)
def test_an_ignored_owner_that_is_also_an_item_is_refused(tmp_path, log, arguments):
    log.write_text("1 3 4\n3 4 5\n")
    (tmp_path / "ignored").write_text("3\n")
    with pytest.raises(SystemExit, match=r"^incommon: --ignore-owners lists an id that is also"):
        run_inline(PictureRelations, log, f"--ignore-owners={tmp_path / 'ignored'}", *arguments)


def test_an_inline_task_can_log_as_a_compiling_kernel_does(log):
    script = """if True:
        from incommon.jit import kernel
        from mr_jobs.picture_relations import PictureRelations
        PictureRelations.run_reducer = lambda *_: kernel.log.warning("Compiling")
        PictureRelations.run()"""
    result = subprocess.run([sys.executable, "-c", script, "-q", log], capture_output=True)
    assert (result.returncode, result.stderr.split()[-1]) == (0, b"Compiling")
