"""`nearest` against other tools: each id's ten highest cosines, from file to file."""

import math
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.against_peers import PEERS_PYTHON, REAL_FILES, Row
from benchmarks.groups import generate_new_users_log
from benchmarks.inputs import CHECKOUT, convert_public_data, generate_log
from benchmarks.measure import (
    INCOMMON,
    MAX_REPEATED_SECONDS,
    OUTPUT,
    Measurement,
    measure_median,
    measure_once,
    require_success,
)

PEERS = ("sp_matmul_rs", "sparse_dot_topn", "similaripy", "implicit")  # fastest first
MIN_TIMEOUT = 2.0  # seconds
ITEMS = ("--of", "items")


def compare_nearest() -> Iterator[Row]:
    """A peer is stopped when its time is `max_ratio` times incommon's, just above the target."""
    small, large = generate_log("apps", 10_000, seed=4), generate_log("apps", 1_000_000)
    require_success(measure_once(INCOMMON, "nearest", small, "-o", OUTPUT))  # compiles
    yield from _compare_tools("100,000 users", generate_log("apps", 100_000, seed=3), (), 21)
    # Each seed has its own popular apps, so another seed's users share little.
    for work, log in (
        ("10,000 alike", generate_new_users_log()),
        ("10,000 of another seed", small),
    ):
        yield from _compare_tools(
            f"{work}, against 1,000,000", log, ("--against", large), 10.5, PEERS[:3]
        )
    for pictures, max_ratio in ((200_000, 5), (2_000_000, 2.5)):
        yield from _compare_tools(
            f"{pictures:,} pictures", generate_log("pics", pictures), ITEMS, max_ratio
        )
    yield from _compare_tools(
        "gowalla_train.txt, owners", convert_public_data("gowalla_train.txt"), (), 5
    )
    for name in ("gowalla_train.txt", *REAL_FILES):
        yield from _compare_tools(f"{name}, items", convert_public_data(name), ITEMS, 5)


def _compare_tools(
    work: str,
    log: Path,
    options: tuple[object, ...],
    max_ratio: float,
    peers: tuple[str, ...] = PEERS,
) -> Iterator[Row]:
    ours = require_success(measure_median(INCOMMON, "nearest", log, "-o", OUTPUT, *options))
    yield _make_row(work, "incommon", ours, ours)
    timeout, fastest = max(max_ratio * ours.seconds, MIN_TIMEOUT), math.inf
    for peer in peers:
        command = (PEERS_PYTHON, CHECKOUT / f"benchmarks/peers/nearest_{peer}.py", log, OUTPUT)
        theirs = measure_once(*command, *options, timeout=timeout)
        if theirs.outcome == "done" and theirs.seconds < min(fastest, MAX_REPEATED_SECONDS):
            theirs = measure_median(*command, *options, timeout=timeout)
        yield _make_row(work, peer, theirs, ours)
        if theirs.outcome == "done":
            fastest = min(fastest, theirs.seconds)
            timeout = min(timeout, max(1.1 * fastest, MIN_TIMEOUT))


def _make_row(work: str, tool: str, result: Measurement, ours: Measurement) -> Row:
    total = ""
    if result.outcome == "done":
        # In another process: a child's peak memory starts from that of its parent.
        with ProcessPoolExecutor(1) as pool:
            total = pool.submit(_sum_scores).result()
    return {
        "work": work,
        "tool": tool,
        **result.format_comparison(ours),
        "sum of scores": total,
    }


def _sum_scores() -> str:
    """Tools break ties differently, but the scores must agree.

    A peer keeps an eleventh row, of score 1, if identical sets displace the id itself.
    """
    import duckdb

    rows = duckdb.read_csv(str(OUTPUT), sep="\t", quotechar="", header=False)
    return f"{rows.sum('column2').fetchall()[0][0]:,.0f}"
