"""The settings of `relations`."""

from incommon.config.jobs import JobOptions
from incommon.config.options import IntRange, declare_setting


class RelationsOptions(JobOptions):
    """Which pairs of items are reported."""

    min_common: int = declare_setting(
        1, IntRange(1), "Filter out pairs with fewer owners than this."
    )
    max_items: int | None = declare_setting(
        None, IntRange(1), "Filter out owners with more items than this."
    )
