"""`recommend`: its quality, its speed against other tools, its scaling and its rounding error."""

import gzip
import json
import statistics
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.against_peers import PEERS_PYTHON, Row
from benchmarks.inputs import CHECKOUT, SHARED, convert_public_data, generate_log, write_cached_log
from benchmarks.measure import (
    INCOMMON,
    OUTPUT,
    Measurement,
    measure_median,
    measure_once,
    require_success,
)

# The training and test files of each published split.
SPLITS = {
    "Gowalla": ("gowalla_train.txt", "gowalla.txt"),
    "Yelp2018": ("yelp2018_train.txt.gz", "yelp2018_test.txt.gz"),
    "Amazon-Book": ("amazon_book_train.txt.gz", "amazon_book_test.txt.gz"),
}
PEERS = (
    ("similaripy", "25", "0.8", "0.15"),
    ("similaripy", "50", "0.6", "0.3"),
    ("similaripy", "200", "0.8", "0.25"),
    ("implicit", "cosine", "200"),
    ("implicit", "bm25", "200"),
    ("implicit", "als", "64"),
)


def measure_quality() -> Iterator[Row]:
    for name in SPLITS:
        if not (SHARED / "data" / SPLITS[name][0]).exists():
            print(
                f"{name} is skipped: {SPLITS[name][0]} is not in {SHARED / 'data'}", file=sys.stderr
            )
            continue
        training, test = _get_split(name)
        for options in ((), ("--tune",)):
            command = [INCOMMON, "evaluate", training, "--test", test, "--json", *options]
            report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            tuning = report.get("tuning", {})
            yield {
                "data set": name,
                "settings": json.dumps(report["settings"]) if tuning else "defaults",
                **{metric: f"{report[metric]:.4f}" for metric in ("recall", "ndcg", "coverage")},
                "most popular": f"{report['baseline']['recall']:.4f}",
                "validation": ", ".join(f"{key} {value:.4g}" for key, value in tuning.items()),
            }


def compare_peers(names: tuple[str, ...] = ("Gowalla", "Yelp2018")) -> Iterator[Row]:
    """File in to file out. Every tool's recall is computed here, from the rows that it wrote."""
    for name in names:
        training, test = _get_split(name)
        ours = require_success(measure_median(INCOMMON, "recommend", training, "-o", OUTPUT))
        yield _make_peer_row(name, "incommon", ours, ours, test)
        for library, *arguments in PEERS:
            script = CHECKOUT / f"benchmarks/peers/recommend_{library}.py"
            theirs = require_success(
                measure_median(PEERS_PYTHON, script, training, OUTPUT, *arguments)
            )
            yield _make_peer_row(name, " ".join([library, *arguments]), theirs, ours, test)


def measure_scaling() -> Iterator[Row]:
    seconds = []
    for users in (100_000, 1_000_000):
        log = generate_log("apps", users)
        similar = require_success(measure_median(INCOMMON, "similar", log, "-o", OUTPUT))
        recommend = require_success(measure_once(INCOMMON, "recommend", log, "-o", OUTPUT))
        seconds.append(recommend.seconds)
        yield {
            "users": f"{users:,}",
            "similar": similar.time_text,
            **recommend.format_comparison(similar),
            "growth": f"{seconds[-1] / seconds[0]:.1f}×",
        }


def measure_score_error() -> Iterator[Row]:
    """Against the tests' dense reference, per weight in a score."""
    import incommon
    from tests.support import recommend_oracle as reference

    sets = reference.generate_sets(2000, 500)
    contributions, errors = reference.compute_contributions(sets), []
    for row in incommon.recommend_items(sets).to_pylist():
        weights = contributions[row["user"]][row["item"]].values()
        errors.append(abs(row["score"] - sum(weights)) / len(weights))
    yield {"rows": f"{len(errors):,}", "largest error for each weight": f"{max(errors):.2g}"}


def _get_split(name: str) -> tuple[Path, Path]:
    training, test = map(_get_plain_log, SPLITS[name])
    return training, test


def _get_plain_log(name: str) -> Path:
    if not name.endswith(".gz"):
        return convert_public_data(name)
    return write_cached_log(
        name, lambda: [gzip.decompress((SHARED / "data" / name).read_bytes()).decode()]
    )


def _make_peer_row(name: str, tool: str, result: Measurement, ours: Measurement, test: Path) -> Row:
    with test.open() as lines:
        expected = {user: set(items) for user, *items in map(str.split, lines) if items}
    with OUTPUT.open() as lines:
        hits = Counter(u for u, item, *_ in map(str.split, lines) if item in expected.get(u, ()))
    recall = statistics.fmean(hits[user] / len(items) for user, items in expected.items())
    return {
        "data set": name,
        "tool": tool,
        **result.format_comparison(ours),
        "recall": f"{recall:.4f}",
    }
