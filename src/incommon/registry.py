"""The list of algorithms. Adding one takes a package in `algorithms/` and an entry here."""

from typing import Any

from incommon.algorithms import groups, nearest, recommend, relations, similar
from incommon.algorithms.base import Algorithm
from incommon.config.settings import JobConfig

ALGORITHMS: list[Algorithm[Any]] = [
    similar.ALGORITHM,
    relations.ALGORITHM,
    nearest.OF_OWNERS,
    nearest.OF_ITEMS,
    groups.ALGORITHM,
    recommend.ALGORITHM,
]


def list_algorithm_names() -> list[str]:
    return list(dict.fromkeys(algorithm.name for algorithm in ALGORITHMS))


def find_algorithm(name: str, of: str | None = None) -> Algorithm[Any]:
    """Return the variant `of` of the algorithm `name`, by default its first. Raises ValueError."""
    variants = [algorithm for algorithm in ALGORITHMS if algorithm.name == name]
    for algorithm in variants:
        if of in (None, algorithm.of):
            return algorithm
    if not variants:
        names = list_algorithm_names()
        raise ValueError(f"algorithm cannot be {name!r}: expected one of {', '.join(names)}")
    raise ValueError(f"of cannot be {of!r}: expected {' or '.join(each.of for each in variants)}")


def get_algorithm(job: JobConfig) -> Algorithm[Any]:
    return find_algorithm(job.algorithm, job.of)
