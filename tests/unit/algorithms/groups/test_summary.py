"""The group summary against its definition, on every engine, and what its score ranks first."""

import json
import math
import random
from collections import Counter, defaultdict
from itertools import chain
from statistics import fmean

import pytest
from hypothesis import given

import incommon
from incommon.algorithms import groups
from incommon.algorithms.groups import map_reduce
from incommon.catalog.job_run import JobRun
from incommon.catalog.paths import HIGHLIGHTS_FILE
from incommon.config_loader import load_settings, make_settings
from incommon.engines import side_outputs
from incommon.errors import Refusal
from incommon.formats.summaries import SUMMARY_FILE
from incommon.jobs import Job
from incommon.storage.connect import open_storage
from incommon.storage.folder import FolderStorage
from mr_jobs.user_groups import UserGroups
from tests.support import oracles
from tests.support.algorithms import compute_command_rows, compute_engine_rows, generate_set_lines
from tests.support.configuration import read_stored_rows
from tests.support.joins import (
    compute_inline_rows,
    generate_clusters_and_chain,
    set_lines,
    set_tuning,
    thresholds,
)
from tests.support.published_outputs import DAY

JOB = Job.USER_GROUPS
LINES = generate_set_lines(700) + generate_clusters_and_chain()


def compute_summary(lines, threshold, min_size=2):
    """Return (size, score, core share, core items) by group id."""
    sets, members, summary = oracles.merge_lines(lines), defaultdict(list), {}
    for row in oracles.compute_group_rows(lines, threshold, min_size):
        group_id, _, owner = row.split("\t")
        members[group_id].append(sets[owner])
    totals, population = Counter(chain(*sets.values())), sum(map(bool, sets.values()))
    for group_id, member_sets in members.items():
        size, counts = len(member_sets), Counter(chain(*member_sets))
        core, rarity = sorted(item for item, count in counts.items() if count > size / 2), 0
        for item in core:
            outside_ratio = (population - size + 2) / (totals[item] - counts[item] + 1)
            rarity += counts[item] / size * math.log2(outside_ratio)
        score = math.log2(size) * rarity / math.sqrt(fmean(map(len, member_sets)))
        share = pytest.approx(sum(counts[item] for item in core) / counts.total(), abs=1e-6)
        summary[group_id] = size, pytest.approx(score, abs=1e-4), share, core
    return summary


def assert_matches_definition(rows, expected):
    assert {group_id: tuple(rest) for group_id, *rest in map(dict.values, rows)} == expected
    assert rows == sorted(rows, key=lambda row: (-row["score"], row["group_id"]))


@given(set_lines, thresholds)
def test_small_inputs(lines, threshold):
    sets = oracles.merge_lines(lines)
    rows = incommon.groups(sets, summary=True, threshold=threshold, min_size=1).to_pylist()
    assert_matches_definition(rows, compute_summary(lines, threshold, 1))


def run_local_engine(root, log):
    _, manifest = compute_engine_rows(make_settings(root=str(root)), JOB, log)
    [output] = root.glob(f"{JOB}/work/*/output")
    return manifest, *((output / name).read_bytes() for name in (SUMMARY_FILE, HIGHLIGHTS_FILE))


def test_the_job_stores_what_the_call_returns(small_partitions, monkeypatch, tmp_path, log):
    set_tuning(monkeypatch, groups.ALGORITHM, summary_chunk_lists=50, summary_batch_cells=99)
    rows = list(map(json.loads, run_local_engine(tmp_path / "root", log)[1].splitlines()))
    assert_matches_definition(rows, compute_summary(LINES, "0.7"))
    assert incommon.groups(log, summary=True).to_pylist() == rows
    assert rows[-1]["core_items"] == []
    assert "c0\t100\t0.000000\t0.000000\t" in compute_command_rows(
        tmp_path, "groups", log, "--summary"
    )


@pytest.mark.parametrize("reducers", [1, 5])
def test_mapreduce_writes_the_same_bytes(small_partitions, monkeypatch, tmp_path, log, reducers):
    """The inline runner executes the tasks, whose side outputs are collected as on HDFS."""
    manifest, *expected = run_local_engine(tmp_path / "root", log)
    storage, writers, bridge_counts = FolderStorage(tmp_path), [], []

    class Writer(side_outputs.SideOutputWriter):
        def __init__(self, algorithm, *_):
            super().__init__(algorithm, len(writers), storage, "side")
            writers.append(self)

    def count_bridges(labels, bridges, original=map_reduce._apply_bridges):
        bridges = list(bridges)
        bridge_counts.append(sum(len(lengths) for _, lengths in bridges) // 2)
        return original(labels, bridges)

    monkeypatch.setattr("mr_jobs.adapter.SideOutputWriter", Writer)
    monkeypatch.setattr(map_reduce, "_apply_bridges", count_bridges)
    compute_inline_rows(UserGroups, log, reducers=reducers)
    for writer in writers:
        writer.write_report()
    counters = Counter(rows=manifest.counters["rows"], task_reports=len(writers))
    run_count = sum(entry.name.startswith("summary") for entry in storage.list("side"))
    counters = side_outputs.merge_side_outputs(
        groups.ALGORITHM, storage, "side", "merged", counters
    )
    assert [storage.read(f"merged/{name}") for name in (SUMMARY_FILE, HIGHLIGHTS_FILE)] == expected
    assert counters["largest_group"] == manifest.counters["largest_group"]
    assert run_count >= max(reducers, 2)
    assert 0 < max(bridge_counts) < manifest.counters["rows"] / 4


@pytest.mark.cluster
@pytest.mark.long
@pytest.mark.parametrize("reducers", [1, 3])
def test_yarn(hadoop_environment, small_partitions, tmp_path, log, reducers):
    local, *expected = run_local_engine(tmp_path / "root", log)
    settings = load_settings({"reducers": reducers, "jobs": JOB.value})
    _, manifest = compute_engine_rows(settings, JOB, log)
    run = JobRun(settings, open_storage(settings.root, settings), JOB, DAY, "test")
    assert [
        run.storage.read(f"{run.output_directory}/{name}")
        for name in (SUMMARY_FILE, HIGHLIGHTS_FILE)
    ] == expected
    for name in ("rows", *groups.ALGORITHM.counters):
        assert manifest.counters[name] == local.counters[name]
    assert all(map(run.storage.read, read_stored_rows(run.storage, run.output_directory).paths))


def test_clusters_of_rare_items_outrank_common_sets_pairs_and_one_item_sets():
    generator, common = random.Random(0), [f"common{n}" for n in range(12)]
    items = [f"item{n}" for n in range(2000)]
    sets = {f"u{n}": common + generator.sample(items, 30) for n in range(5000)}
    for variant in range(4):
        sets |= {f"default{variant}.{n}": common[3 * variant :][:6] for n in range(1500)}
    sets |= {f"single{n}": items[:1] for n in range(300)}
    sets |= dict.fromkeys(("pair0", "pair1"), generator.sample(items, 80))
    for cluster, size in (("a", 300), ("b", 40)):
        core = generator.sample(items, 12)
        sets |= {f"cluster_{cluster}{n}": [*core, generator.choice(items)] for n in range(size)}
    rows = incommon.groups(sets, summary=True).to_pylist()
    assert [row["group_id"] for row in rows[:2]] == ["cluster_a0", "cluster_b0"]
    assert min(row["size"] for row in rows[-3:]) >= 1500
    assert rows[1]["score"] > 5 * rows[-1]["score"]


def test_integer_ids_and_ids_that_tsv_cannot_represent(tmp_path):
    table = incommon.groups({3: [7, 8], 4: [7, 8], 5: [9]}, summary=True)
    assert table.select(["group_id", "core_items"]).to_pylist() == [
        {"group_id": 3, "core_items": [7, 8]}
    ]
    with pytest.raises(Refusal, match="its comma would split it"):
        incommon.groups({"a": ["x,y"], "b": ["x,y"]}, summary=True, output=tmp_path / "rows.tsv")
    assert not len(incommon.groups({"a": ["x"], "b": ["y"]}, summary=True))
