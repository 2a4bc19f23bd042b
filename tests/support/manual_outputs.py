"""Outputs computed by brute force, so that the checks are tested independently of the engines."""

import json
import random
import time
from collections import defaultdict
from datetime import date
from fractions import Fraction
from itertools import combinations, permutations

import pytest

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.errors import Refusal
from incommon.formats.results import format_part_name
from incommon.formats.staged_sets import get_partition_id
from incommon.jobs import Job
from incommon.registry import get_algorithm
from incommon.storage.connect import open_storage
from incommon.validation.parts import CheckLimits
from incommon.validation.runner import check_output

DAY = date(2015, 8, 1)
OUTPUT_PARTITIONS = 8
# Fields of `CheckLimits` under which an output of a few kilobytes is large.
SMALL_LIMITS = {
    "max_loaded_output_bytes": 1000,
    "max_copied_output_bytes": 2000,
    "recall_prefix_bytes": 3000,
    "read_block_bytes": 100,
    "read_batch_rows": 4,
    "window_count": 4,
    "window_bytes": 100,
}
SPECIAL_IDS = [
    '"quoted',
    "it's; --",
    "back\\slash",
    "\\N",
    "NULL",
    "#1",
    " padded ",
    "张三",
    "😀",
    "\ufeffa",
]


def generate_clustered_sets(count=12):
    """Return `count` clusters of four near-duplicate sets, and one empty set."""
    generator = random.Random(1)
    names = iter(SPECIAL_IDS + [f"owner{number}" for number in range(4 * count)])
    sets = {"nothing": set()}
    for cluster in range(count):
        items = [f"{SPECIAL_IDS[n]}{cluster}" for n in range(10)]
        sets |= {next(names): set(generator.sample(items, size)) for size in (10, 9, 9, 7)}
    return sets


def write_similar_output(settings, sets, day=DAY, miss_probability=0.0, engine="local"):
    options, matches = settings.get_job(Job.SIMILAR_USERS).options, defaultdict(list)
    for a, b in (permutations if options.top_k else combinations)(sorted(sets), 2):
        if sets[a].isdisjoint(sets[b]):
            continue
        similarity = Fraction(len(sets[a] & sets[b]), len(sets[a] | sets[b]))
        if similarity >= options.threshold:
            matches[a].append((1 - similarity, a, b))
    users = sorted(matches, key=lambda user: get_partition_id(user, OUTPUT_PARTITIONS))
    pairs = [pair for user in users for pair in sorted(matches[user])[: options.top_k]]
    rows = [[f"{float(round(distance, 6)):.6f}", a, b] for distance, a, b in pairs]

    counters = {"slices": OUTPUT_PARTITIONS, "unsampled_sets": 0}
    run = _write_output(settings, Job.SIMILAR_USERS, day, sets, rows, engine, counters)
    sampled = pairs if options.top_k else [(distance, b, a) for distance, a, b in pairs]
    true_pairs = (f"{user}\t{match}\t{miss_probability}\n".encode() for _, user, match in sampled)
    run.storage.write(f"{run.work_directory}/true_pairs.tsv", true_pairs)
    return run


def write_relations_output(settings, sets, day=DAY):
    options, owners = settings.get_job(Job.PICTURE_RELATIONS).options, defaultdict(list)
    for owner in sorted(sets):
        for pair in combinations(sorted(sets[owner]), 2):
            owners[pair].append(owner)
    kept = {pair: names for pair, names in owners.items() if len(names) >= options.min_common}
    rows = [[*pair, ",".join(names)] for pair, names in kept.items()]
    total, written = (sum(map(len, pairs.values())) for pairs in (owners, kept))
    counters = {"pair_links": total, "written_links": written, "rare_links": total - written}
    return _write_output(settings, Job.PICTURE_RELATIONS, day, sets, rows, "local", counters)


def _write_output(settings, job, day, sets, rows, engine, counters):
    run = JobRun(settings, open_storage(settings.root, settings), job, day, "manual")
    index = []
    for partition in range(2):
        owners = sorted(owner for owner in sets if get_partition_id(owner, 2) == partition)
        text = "".join(f"{owner}\t{','.join(sorted(sets[owner]))}\n" for owner in owners).encode()
        run.storage.write(f"{run.output_directory}/_sets/{format_part_name(partition)}", [text])
        index.append({"size": len(text), "owners": owners[:1], "offsets": [0][: len(owners)]})
    run.storage.write(f"{run.output_directory}/_sets/_index.json", [json.dumps(index).encode()])
    run.storage.write(f"{run.output_directory}/_SUCCESS", [])
    counters |= {"owners": len(sets), "links": sum(map(len, sets.values())), "parts": 3}
    options = settings.get_job(job).options.to_json()
    Manifest(job, str(day), run.run_id, engine, time.time(), options, [], counters).save(
        run.storage, run.output_directory
    )
    write_rows(run, rows)
    return run


def read_rows(run):
    parts = (
        file for file in run.storage.list(run.output_directory) if file.name.startswith("part-")
    )
    text = b"".join(run.storage.read(part.path) for part in parts).decode()
    return [line.split("\t") for line in text.split("\n")[:-1]]


def write_rows(run, rows):
    """Replace the rows as a faulty job would: its counters agree with what it wrote."""
    lines = ["\t".join(row).encode(errors="surrogateescape") + b"\n" for row in rows]
    half = len(lines) // 2
    with run.record_step("rows") as manifest:
        for number, chunks in enumerate([lines[:half], [], lines[half:]]):
            run.storage.write(f"{run.output_directory}/{format_part_name(number)}", chunks)
        manifest.counters |= {"rows": len(rows), "output_bytes": sum(map(len, lines))}
        manifest.similarity_histogram = [len(rows)]


def run_checks(run, **limits):
    return check_output(run, get_algorithm(run.job).load_checks(), CheckLimits(**limits))


def get_statuses(run, **limits):
    return {result.name: result.status for result in run_checks(run, **limits)}


def assert_checks_pass(run, **limits):
    """Return the details by check name."""
    results = run_checks(run, **limits)
    assert {result.status for result in results} == {"passed"}
    assert Manifest.load(run.storage, run.output_directory).checks == results
    return {result.name: result.detail for result in results}


def get_check_failures(run, **limits):
    """Return the details of the checks that failed, as the manifest records them."""
    with pytest.raises(Refusal, match="failed its checks"):
        run_checks(run, **limits)
    checks = Manifest.load(run.storage, run.output_directory).checks
    return {check.name: check.detail for check in checks if check.status == "failed"}
