"""`similar` against AllPairs, the fastest exact join that we know of: C++, on one thread.

It is under the GPL, so it is no part of this project. The variable ALLPAIRS names a wrapper of
it that takes `LOG OUTPUT --threshold T` and writes our rows. By default that is ../ssjoin/allpairs.
"""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks import inputs
from benchmarks.against_peers import Row
from benchmarks.inputs import CHECKOUT, convert_public_data, generate_log
from benchmarks.measure import INCOMMON, OUTPUT, measure_once, require_success

ALLPAIRS = Path(os.environ.get("ALLPAIRS") or CHECKOUT.parent / "ssjoin/allpairs")
WORDS_FILE = Path("/usr/share/dict/american-english-insane")  # of Debian's wamerican-insane
MAX_SMALL_LOG_BYTES = 30 << 20  # A smaller log is run more often


def compare_similar() -> Iterator[Row]:
    """The column `beyond start-up` subtracts each tool's time on ten lines."""
    for required_file in (ALLPAIRS, WORDS_FILE):
        if not required_file.exists():
            print(f"Not run: this suite needs {required_file}")
            return
    large, medium = generate_log("apps", 1_000_000), generate_log("apps", 100_000, seed=3)
    our_start, their_start = _measure_medians(_write_ten_line_log(medium), "0.7")
    for work, log, threshold in (
        ("1,000,000 users", large, "0.7"),
        ("1,000,000 users", large, "0.9"),
        ("663,473 words as 3-grams", _write_words_log(), "0.7"),
        ("100,000 users", medium, "0.5"),
        ("100,000 users", medium, "0.7"),
        ("retail_baskets.dat", convert_public_data("retail_baskets.dat"), "0.7"),
    ):
        ours, theirs = _measure_medians(log, threshold)
        yield {
            "work": work,
            "threshold": threshold,
            "AllPairs": f"{theirs:.3g} s",
            "incommon": f"{ours:.3g} s",
            "ratio": f"{theirs / ours:.1f}×",
            "beyond start-up": f"{(theirs - their_start) / (ours - our_start):.1f}×",
        }


def _measure_medians(log: Path, threshold: str) -> tuple[float, float]:
    """Return both median times, from alternating runs that must write the same pairs."""
    commands = (INCOMMON, "similar", log, "-o", OUTPUT), (ALLPAIRS, log, OUTPUT)
    times: tuple[list[float], list[float]] = [], []
    pairs = set()
    for run in range(3 if log.stat().st_size > MAX_SMALL_LOG_BYTES else 7):
        for command, seconds in zip(commands, times, strict=True):
            seconds.append(
                require_success(measure_once(*command, "--threshold", threshold)).seconds
            )
            if not run:
                with OUTPUT.open("rb") as rows:
                    pairs.add(sum(hash(row.partition(b"\t")[2]) for row in rows))
    if len(pairs) > 1:
        raise SystemExit(f"the two tools found different pairs in {log}")
    return median(times[0]), median(times[1])


def _write_words_log() -> Path:
    def generate_lines() -> Iterator[str]:
        for number, word in enumerate(WORDS_FILE.read_text().split()):
            padded = f"^{word.lower()}$"
            yield f"w{number} {' '.join(padded[i : i + 3] for i in range(len(padded) - 2))}\n"

    return inputs.write_cached_log("words", generate_lines)


def _write_ten_line_log(log: Path) -> Path:
    with log.open() as lines:
        return inputs.write_cached_log("ten-lines", lambda: islice(lines, 10))
