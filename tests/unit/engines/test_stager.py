"""Staging in this process."""

import gzip
import hashlib

import pytest

from incommon.catalog.paths import TRUE_PAIRS_FILE
from incommon.config_loader import make_settings
from incommon.engines.base import EngineTuning
from incommon.errors import Refusal, RetryableError
from incommon.formats.staged_sets import StagedSets
from incommon.jobs import Job
from incommon.storage.folder import FolderStorage
from tests.support import oracles
from tests.support.algorithms import (
    create_staged_run,
    format_set_lines,
    generate_set_lines,
    parse_rows,
)
from tests.support.readers import set_default_chunk_bytes

LINES = generate_set_lines(300)


def stage_log(log, partition_size=10**7, **values):
    settings = make_settings(root=str(log.parent / "root"), **values)
    tuning = EngineTuning(partition_size=partition_size, local_partition_scale=1)
    return create_staged_run(settings, Job.SIMILAR_USERS, log, tuning)


@pytest.mark.parametrize(
    ("partition_size", "file_counts"),
    [(10**7, range(1, 2)), (4000, range(2, 16)), (600, range(16, 99))],
    ids=["in memory", "spilled", "spilled in batches"],
)
def test_owners_are_merged_indexed_and_counted(tmp_path, monkeypatch, partition_size, file_counts):
    set_default_chunk_bytes(monkeypatch, 15_000)
    lines = generate_set_lines(1000)
    log, expected = tmp_path / "day.gz", oracles.merge_lines(lines)
    log.write_bytes(gzip.compress(format_set_lines(lines).encode()))
    run = stage_log(log, partition_size)
    staged, manifest = StagedSets(run.storage, run.output_directory), run.load_staged_manifest()
    assert len(staged.files) in file_counts
    assert all(staged.get_items(owner) == sorted(items) for owner, items in expected.items())
    assert staged.get_items("nobody") is None
    assert manifest.inputs[0].sha256 == hashlib.sha256(log.read_bytes()).hexdigest()
    assert manifest.counters["owners"] == len(expected)
    assert manifest.counters["items"] == len(set().union(*expected.values()))


def test_the_true_pairs_cover_each_similar_pair_of_distinct_sets_once(log):
    run, sets = stage_log(log, threshold="0.5"), oracles.merge_lines(LINES)
    rows = parse_rows(run.storage.read(f"{run.work_directory}/{TRUE_PAIRS_FILE}"))
    actual = [frozenset(frozenset(sets[owner]) for owner in row.split("\t")[:2]) for row in rows]
    expected = {
        frozenset(frozenset(sets[owner]) for owner in pair)
        for pair, score in oracles.compute_jaccard_scores(sets).items()
        if 2 * score >= 1
    }
    assert len(actual) == len(set(actual)) > 0
    assert set(actual) == expected


def test_a_file_that_changes_during_staging_is_retryable(log, monkeypatch):
    open_file = FolderStorage.open

    def append_and_open(storage, path):
        with log.open("a") as file:
            file.write("late a b\n")
        return open_file(storage, path)

    monkeypatch.setattr(FolderStorage, "open", append_and_open)
    with pytest.raises(RetryableError, match="changed while"):
        stage_log(log)


@pytest.mark.parametrize(
    ("text", "expected"),
    [("# no data\n", "skipped"), ("", "empty"), ("u1\nu2\n", "no links"), ("503\n", "no links")],
)
def test_an_input_without_links_is_refused(log, text, expected):
    log.write_text(text)
    with pytest.raises(Refusal, match=rf"day\.log: .*{expected}"):
        stage_log(log)
