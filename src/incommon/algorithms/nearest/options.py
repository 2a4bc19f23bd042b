"""The settings of `nearest`."""

from incommon.config.jobs import JobOptions
from incommon.config.options import Choice, IntRange, declare_setting

MEASURES = ("cosine", "jaccard", "llr", "count")


class NearestOptions(JobOptions):
    """The number of neighbours, and the score that ranks them."""

    top_k: int = declare_setting(10, IntRange(1, 10_000), "How many neighbours each id gets.")
    measure: str = declare_setting(
        "cosine",
        Choice(MEASURES),
        "The score: cosine, jaccard, llr (the log-likelihood ratio, for pairs that share more "
        "than chance would give) or count.",
    )
    min_common: int = declare_setting(
        1, IntRange(1, 2**31 - 1), "Filter out pairs that share fewer items, or owners, than this."
    )
    max_items: int | None = declare_setting(
        None, IntRange(1), "Filter out owners with more items than this."
    )
