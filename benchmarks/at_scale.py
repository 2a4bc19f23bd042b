"""Skewed and very large inputs, for both engines."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.inputs import (
    generate_common_item_log,
    generate_hub_log,
    generate_log,
    generate_near_duplicate_log,
)
from benchmarks.measure import INCOMMON, OUTPUT, measure_median, require_success
from incommon.jobs import Job

USERS, PICTURES = Job.SIMILAR_USERS, Job.PICTURE_RELATIONS


class Case(NamedTuple):
    work: str
    job: Job
    log: Path
    top_k: int | None = None

    @property
    def command(self) -> str:
        return "similar" if self.job is USERS else "relations"


def iter_skewed_cases() -> Iterator[Case]:
    yield Case("1,000,000 users who share one app", USERS, generate_common_item_log(1_000_000))
    yield Case("200,000 identical users", USERS, generate_near_duplicate_log(200_000, 0))
    yield Case(
        "200,000 identical users, top 10", USERS, generate_near_duplicate_log(200_000, 0), 10
    )
    yield Case(
        "800,000 identical users, top 10", USERS, generate_near_duplicate_log(800_000, 0), 10
    )
    for own_count in (1, 5):
        work = f"200,000 users, 20 apps shared and {own_count} own, top 10"
        yield Case(work, USERS, generate_near_duplicate_log(200_000, own_count), 10)
    for links in (10_000, 1_000_000):
        yield Case(f"one picture with {links:,} links", PICTURES, generate_hub_log(links))


def iter_typical_cases(users: tuple[int, ...], pictures: tuple[int, ...]) -> Iterator[Case]:
    for count in users:
        yield Case(f"{count:,} users", USERS, generate_log("apps", count))
    for count in pictures:
        yield Case(f"{count:,} pictures", PICTURES, generate_log("pics", count))


def measure_tenfold_growth() -> Iterator[dict[str, str]]:
    """The rows are discarded: those of the larger `relations` run take 4 GB."""
    for command, kind, count in (
        ("similar", "apps", 1_000_000),
        ("groups", "apps", 1_000_000),
        ("relations", "pics", 200_000),
    ):
        small, large = (
            require_success(
                measure_median(INCOMMON, command, generate_log(kind, size), "-o", os.devnull)
            )
            for size in (count, 10 * count)
        )
        yield {
            "work": f"{command}, {count:,}",
            "time and memory": f"{small.time_text}, {small.memory_text}",
            "at ten times the size": f"{large.time_text}, {large.memory_text}",
            "ratio": f"{large.seconds / small.seconds:.1f}×",
        }


def measure_skewed_inputs() -> Iterator[dict[str, str]]:
    for case in iter_skewed_cases():
        options = ["--top-k", case.top_k] if case.top_k else []
        result = measure_median(INCOMMON, case.command, case.log, "-o", OUTPUT, *options)
        outcome = "refused" if "runs it as it is" in result.message else result.outcome
        yield {
            "work": case.work,
            "outcome": outcome,
            "time": result.time_text,
            "memory": result.memory_text,
        }
