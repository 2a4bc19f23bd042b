"""Groups, `similar --against` and the method `auto`, each against its baseline."""

import random
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks import inputs, on_hadoop
from benchmarks.against_peers import REAL_FILES, Row
from benchmarks.at_scale import Case
from benchmarks.inputs import FACTORY_APPS, convert_public_data, generate_log
from benchmarks.measure import (
    INCOMMON,
    OUTPUT,
    Measurement,
    measure_median,
    measure_once,
    require_success,
)
from incommon.jobs import Job

USER_COUNT, CLUSTER_SIZE, NEW_USER_COUNT = 1_000_000, 200_000, 10_000
READ_ONLY_SCRIPT = """
import gc, sys
gc.disable()
from incommon.formats.readers.reader import InputReader, list_sources
from incommon.engines.planner import merge_in_memory
from incommon.config.reading import ReadOptions
read_sets = lambda log: InputReader(ReadOptions()).read_sets(list_sources([log]))
collections = [merge_in_memory(read_sets(log)) for log in sys.argv[1:]]
gc.freeze()
"""


def compare_locally() -> Iterator[Row]:
    users, new = generate_log("apps", USER_COUNT), generate_new_users_log()
    for command in (("similar", new, "--against", users), ("similar", new), ("groups", new)):
        require_success(
            measure_once(INCOMMON, *command, "-o", OUTPUT)
        )  # which compiles the kernels
    baseline, groups = (
        _measure_command("similar", users),
        _measure_command("groups", _generate_large_group_log()),
    )
    yield _make_row("groups, with a farm of 200,000", groups, "similar, without", baseline)
    reading = require_success(measure_median(sys.executable, "-c", READ_ONLY_SCRIPT, new, users))
    against = _measure_command("similar", new, "--against", users)
    yield _make_row("10,000 users --against 1,000,000", against, "reading both", reading)


def compare_methods() -> Iterator[Row]:
    medium = generate_log("apps", 100_000, seed=3)
    require_success(measure_once(INCOMMON, "similar", medium, "-o", OUTPUT, "--method=minhash"))
    logs = [("100,000 users", medium, threshold) for threshold in ("0.5", "0.7", "0.9")]
    logs += [
        ("1,000,000 users", generate_log("apps", USER_COUNT), threshold)
        for threshold in ("0.7", "0.9")
    ]
    logs += [("300,000 users of 1,000 apps", generate_small_catalogue_log(300_000), "0.7")]
    logs += [("30,000 users of 1,000 apps", generate_small_catalogue_log(30_000), "0.7")]
    logs += [(name, convert_public_data(name), "0.5") for name in REAL_FILES]
    for work, log, threshold in logs:
        auto, exact, minhash = (
            _measure_command("similar", log, "--threshold", threshold, "--method", method)
            for method in ("auto", "exact", "minhash")
        )
        yield {
            "work": work,
            "threshold": threshold,
            "chosen": "minhash" if "minhash" in auto.message else "exact",
            "auto": auto.time_text,
            "exact": exact.time_text,
            "minhash": minhash.time_text,
            "ratio": f"{auto.seconds / min(exact.seconds, minhash.seconds):.2f}×",
        }


def compare_on_hadoop() -> Iterator[Row]:
    with on_hadoop.start_warm_cluster():
        yield on_hadoop.measure_incommon(
            Case("similar", Job.SIMILAR_USERS, generate_log("apps", USER_COUNT))
        )
        yield on_hadoop.measure_incommon(
            Case("groups, with a farm of 200,000", Job.USER_GROUPS, _generate_large_group_log())
        )


def generate_small_catalogue_log(users: int) -> Path:
    """Return a log in which no app is rare."""

    def generate_lines() -> Iterator[str]:
        generator, apps = random.Random(2), list(map(str, range(1000)))
        return (
            f"u{n} {' '.join(generator.sample(apps, generator.randint(60, 80)))}\n"
            for n in range(users)
        )

    return inputs.write_cached_log(f"catalogue-{users}", generate_lines)


def _generate_large_group_log() -> Path:
    """Add a cluster of near-duplicates: each lacks one of its apps, and has two others."""

    def generate_lines() -> Iterator[str]:
        generator, apps = random.Random(2), FACTORY_APPS.split()
        with generate_log("apps", USER_COUNT).open() as base_lines:
            yield from base_lines
        for n in range(CLUSTER_SIZE):
            own = (str(100_000 + generator.randrange(USER_COUNT // 5)) for _ in range(2))
            yield f"farm{n} {' '.join([*generator.sample(apps, len(apps) - 1), *own])}\n"

    return inputs.write_cached_log(f"farm-{USER_COUNT}-{CLUSTER_SIZE}", generate_lines)


def generate_new_users_log() -> Path:
    """Return some of the users under other ids, so that each has a match."""

    def generate_lines() -> Iterator[str]:
        with generate_log("apps", USER_COUNT).open() as base_lines:
            yield from (f"new{line}" for line in islice(base_lines, NEW_USER_COUNT))

    return inputs.write_cached_log(f"new-{NEW_USER_COUNT}", generate_lines)


def _measure_command(*arguments: object) -> Measurement:
    return require_success(measure_median(INCOMMON, *arguments, "-o", OUTPUT))


def _make_row(work: str, ours: Measurement, baseline: str, theirs: Measurement) -> Row:
    return {
        "work": work,
        "time": ours.time_text,
        "memory": ours.memory_text,
        "against": f"{baseline}: {theirs.time_text}",
        "ratio": f"{ours.seconds / theirs.seconds:.2f}×",
    }
