"""The settings of a similarity join, and those of `similar`."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from incommon.config.jobs import JobOptions
from incommon.config.options import Choice, IntRange, declare_setting, parse_fraction

HASHING_METHODS = ("minhash", "estimate")
MINHASH_SETTINGS = ("recall", "seed", "hash_type")
# These count the rows by similarity, in steps of 0.05.
HISTOGRAM_COUNTERS = tuple(f"similarity_{index:02d}" for index in range(20))


class ImplicitMethod(str):
    """The default `method`. It equals "exact", but a MinHash setting overrides it."""


def parse_recall(value: Any) -> Fraction:
    if (recall := parse_fraction(value)) == 1:
        raise ValueError("expected less than 1: only the method exact finds every pair")
    return recall


def _allows_selection(method: str) -> bool:
    """Return whether a MinHash setting may replace `method` by "minhash"."""
    return isinstance(method, ImplicitMethod) or method == "auto"


class JoinOptions(JobOptions):
    """Which owners count as similar, and how they are found."""

    threshold: Fraction = declare_setting(
        Fraction(7, 10), parse_fraction, "The minimum Jaccard similarity, compared exactly."
    )
    method: str = declare_setting(
        ImplicitMethod("exact"),
        Choice(("auto", "exact", "minhash", "estimate")),
        "exact: every pair. minhash: no false row, and nearly every true one. "
        "auto: exact, unless minhash is clearly faster. "
        "estimate: textbook MinHash, scored by the fraction of signature rows that agree. "
        "With no method or auto, setting recall, seed or hash_type selects minhash.",
    )
    recall: Fraction = declare_setting(
        Fraction(999, 1000),
        parse_recall,
        "For minhash: the minimum probability of finding a pair at exactly the threshold.",
        method=("minhash",),
    )
    num_hashes: int = declare_setting(
        15, IntRange(1, 1024), "For estimate: the rows in a signature.", method=("estimate",)
    )
    hash_type: str = declare_setting(
        "murmur",
        Choice(("murmur", "linear")),
        "The signature's hash family: murmur or linear.",
        method=HASHING_METHODS,
    )
    seed: int = declare_setting(
        1, IntRange(0, 2**32 - 1), "Seeds the signature's hash functions.", method=HASHING_METHODS
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        is_set = any(getattr(self, name) != getattr(JoinOptions, name) for name in MINHASH_SETTINGS)
        if is_set and _allows_selection(self.method):
            object.__setattr__(self, "method", "minhash")

    def get_implied_settings(self, explicit_settings: Mapping[str, Any]) -> dict[str, Any]:
        """An explicit MinHash setting selects MinHash even at its default value."""
        method = explicit_settings.get("method", self.method)
        is_set = explicit_settings.keys() & MINHASH_SETTINGS
        return {"method": "minhash"} if is_set and _allows_selection(method) else {}


class SimilarOptions(JoinOptions):
    """Which pairs of similar owners are written."""

    top_k: int | None = declare_setting(
        None,
        IntRange(1, 10_000),
        "Keep only this many best matches of each owner. Rows are then distance, owner, match.",
    )
