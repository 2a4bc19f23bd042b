"""The benchmarks' baselines compute the same rows as incommon."""

import itertools
import random
import subprocess
import uuid
from collections import defaultdict
from fractions import Fraction
from pathlib import Path

import mmh3
import pytest

from benchmarks.textbook.jobs import run_textbook

CHECKOUT = Path(__file__).parents[3]
PEERS_PYTHON = CHECKOUT / ".venv-peers/bin/python"

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def sets():
    """Clusters of near-duplicates, and one pair exactly on the threshold."""
    generator = random.Random(1)
    apps = [f"应用{number}" for number in range(400)]
    base_sets = [generator.sample(apps, 14) for _ in range(60)]
    owners = {
        f'u"{number}': set(generator.sample(generator.choice(base_sets), generator.randint(10, 14)))
        for number in range(300)
    }
    return owners | {"007": set("abcdefg"), "7": set("abcdefghij"), "empty": set()}


@pytest.fixture(scope="module")
def log(sets, tmp_path_factory):
    file = tmp_path_factory.mktemp("baselines") / "sets.log"
    file.write_text("".join(f"{owner} {' '.join(items)}\n" for owner, items in sets.items()))
    return file


def compute_similar_rows(sets, similarity):
    owners = sorted(owner for owner in sets if sets[owner])
    scored = ((similarity(a, b), a, b) for a, b in itertools.combinations(owners, 2))
    return {f"{float(1 - s):.6f}\t{a}\t{b}" for s, a, b in scored if s >= Fraction(7, 10)}


def compute_relation_rows(sets):
    common = defaultdict(list)
    for owner in sorted(sets):
        for pair in itertools.combinations(sorted(sets[owner]), 2):
            common[pair].append(owner)
    return sorted(f"{a}\t{b}\t{','.join(owners)}" for (a, b), owners in common.items())


def run_peer(name, log, tmp_path):
    if not PEERS_PYTHON.exists():
        pytest.skip("the peers are not installed: make .venv-peers/installed")
    script, output = CHECKOUT / f"benchmarks/peers/{name}.py", tmp_path / "rows.tsv"
    subprocess.run([PEERS_PYTHON, script, log, output], check=True, cwd=tmp_path)
    return output.read_text().splitlines()


@pytest.mark.parametrize(
    ("peer", "recall"),
    [("rensa", 0.98), ("datasketch", 0.98), ("spark", 0.98), ("setsimilaritysearch", 1)],
)
def test_a_similarity_peer_finds_the_expected_rows(peer, recall, sets, log, tmp_path):
    expected = compute_similar_rows(
        sets, lambda a, b: Fraction(len(sets[a] & sets[b]), len(sets[a] | sets[b]))
    )
    rows = run_peer(f"similar_{peer}", log, tmp_path)
    assert set(rows) <= expected
    assert len(rows) == len(set(rows)) >= recall * len(expected) > 100


@pytest.mark.parametrize("peer", ["duckdb", "spark"])
def test_a_relations_peer_gives_the_expected_rows(peer, sets, log, tmp_path):
    assert sorted(run_peer(f"relations_{peer}", log, tmp_path)) == compute_relation_rows(sets)


def run_textbook_job(cluster, job, log):
    directory = f"/textbook-{uuid.uuid4().hex}"
    cluster.run_command("hadoop", "fs", "-put", str(log), f"{directory}.log")
    result = run_textbook(cluster, job, f"{directory}.log", directory)
    assert result.shuffle_bytes > log.stat().st_size
    assert result.peak_task_bytes > 0
    return cluster.run_command("hadoop", "fs", "-cat", f"{directory}/part-*").splitlines()


@pytest.mark.cluster
def test_the_textbook_keeps_pairs_that_share_enough_min_hashes(yarn_cluster, sets, log):
    signatures = {
        owner: {(seed, min(mmh3.hash(item, seed) for item in items)) for seed in range(15)}
        for owner, items in sets.items()
        if items
    }
    expected = compute_similar_rows(
        sets, lambda a, b: Fraction(len(signatures[a] & signatures[b]), 15)
    )
    assert sorted(run_textbook_job(yarn_cluster, "similar", log)) == sorted(expected)


@pytest.mark.cluster
def test_the_textbook_gives_the_expected_relations(yarn_cluster, sets, log):
    rows = (row.rpartition("\t") for row in run_textbook_job(yarn_cluster, "relations", log))
    normalized = (f"{pair}\t{','.join(sorted(owners.split(',')))}" for pair, _, owners in rows)
    assert sorted(normalized) == compute_relation_rows(sets)
