"""`similar` and `relations` against other tools, from file to file, for the same rows."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.inputs import CHECKOUT, WORK_DIRECTORY, convert_public_data, generate_log
from benchmarks.measure import (
    INCOMMON,
    OUTPUT,
    Measurement,
    measure_median,
    measure_once,
    require_success,
)

PEERS_PYTHON = CHECKOUT / ".venv-peers/bin/python"
EXPECTED_OUTPUT = WORK_DIRECTORY / "truth.tsv"
MINHASH_PEERS = ("rensa", "datasketch")
PYTHON_PEERS = (*MINHASH_PEERS, "setsimilaritysearch")
REAL_FILES = (
    "retail_baskets.dat",
    "livejournal_friends.txt",
    "gowalla.txt",
    "amazon_video.csv",
    "groceries.csv",
    "ca-GrQc.txt",
)
PEER_TIMEOUT, SMALL_LOG_TIMEOUT = 240.0, 10.0  # seconds
Row = dict[str, str]


def compare_similar() -> Iterator[Row]:
    small, medium = generate_log("apps", 10_000, seed=4), generate_log("apps", 100_000, seed=3)
    yield from _compare_tools("10,000 users", small, "0.7", (*PYTHON_PEERS, "spark"))
    for threshold in ("0.5", "0.7", "0.9"):
        yield from _compare_tools("100,000 users", medium, threshold, MINHASH_PEERS)
    yield from _compare_tools(
        "100,000 users, exact", medium, "0.7", ("setsimilaritysearch",), "exact"
    )
    for threshold in ("0.7", "0.9"):
        yield from _compare_tools(
            "1,000,000 users", generate_log("apps", 1_000_000), threshold, MINHASH_PEERS
        )


def compare_on_real_files() -> Iterator[Row]:
    for name in REAL_FILES:
        for threshold in ("0.5", "0.7", "0.9"):
            yield from _compare_tools(name, convert_public_data(name), threshold, PYTHON_PEERS)


def measure_estimate_accuracy() -> Iterator[Row]:
    """Measure the precision and recall of the textbook MinHash estimate."""
    yield from _compare_tools(
        "100,000 users", generate_log("apps", 100_000, seed=3), "0.7", (), "estimate"
    )
    for name in REAL_FILES[:2]:
        yield from _compare_tools(name, convert_public_data(name), "0.7", (), "estimate")


def compare_relations() -> Iterator[Row]:
    yield from _compare_tools(
        "200,000 pictures", generate_log("pics", 200_000), None, ("duckdb", "spark")
    )
    for name in REAL_FILES:
        yield from _compare_tools(name, convert_public_data(name), None, ("duckdb",))


def _compare_tools(
    work: str, log: Path, threshold: str | None, peers: tuple[str, ...], method: str = "minhash"
) -> Iterator[Row]:
    """A peer is stopped once it is clearly slower than the fastest peer before it."""
    job, options = ("similar", ["--threshold", threshold]) if threshold else ("relations", [])
    command = (INCOMMON, job, log, "-o", OUTPUT, *options)
    require_success(measure_once(*command, *["--method=exact"] * bool(threshold)))
    shutil.move(OUTPUT, EXPECTED_OUTPUT)
    ours = require_success(measure_median(*command, *[f"--method={method}"] * bool(threshold)))
    yield _make_row(work, threshold, "incommon", ours, ours)
    timeout = PEER_TIMEOUT if log.stat().st_size > 10 << 20 else SMALL_LOG_TIMEOUT
    for peer in peers:
        script = CHECKOUT / f"benchmarks/peers/{job}_{peer}.py"
        limit = PEER_TIMEOUT if peer == "spark" else timeout  # Spark is rarely run
        theirs = measure_median(PEERS_PYTHON, script, log, OUTPUT, *options, timeout=limit)
        yield _make_row(work, threshold, peer, theirs, ours)
        timeout = min(timeout, max(1.1 * theirs.seconds, 3))


def _make_row(
    work: str, threshold: str | None, tool: str, result: Measurement, ours: Measurement
) -> Row:
    precision = recall = ""
    if result.outcome == "done":
        # In another process: a child's peak memory starts from that of its parent.
        with ProcessPoolExecutor(1) as pool:
            precision, recall = pool.submit(_compute_accuracy, threshold is not None).result()
    return {
        "work": work,
        **({"threshold": threshold} if threshold else {}),
        "tool": tool,
        **result.format_comparison(ours),
        "precision": precision,
        "recall": recall,
    }


def _compute_accuracy(is_similarity: bool) -> tuple[str, str]:
    """Return precision and recall against the exact method, which the tests verify."""
    import duckdb

    def read_row_hashes(path: Path) -> duckdb.DuckDBPyRelation:
        columns = dict.fromkeys("abc", "VARCHAR")
        files = str(path / "part-*" if path.is_dir() else path)
        table = duckdb.read_csv(files, sep="\t", quotechar="", columns=columns, auto_detect=False)
        return table.select("hash(b, c)" if is_similarity else "hash(a, b, c)")

    actual, expected = read_row_hashes(OUTPUT), read_row_hashes(EXPECTED_OUTPUT)
    correct_count = len(actual.intersect(expected))
    ratios = (correct_count / count if count else 1 for count in (len(actual), len(expected)))
    precision, recall = (f"{ratio:.3%}" if ratio < 1 else "100%" for ratio in ratios)
    return precision, recall
