"""The settings of `groups` and of `incommon profile`."""

from fractions import Fraction

from incommon.algorithms.similar.options import JoinOptions
from incommon.config.options import IntRange, declare_setting, parse_fraction

# A profile writes no rows, and its join is always exact.
UNUSED_PROFILE_SETTINGS = ("max_rows", "method", "recall", "num_hashes", "hash_type", "seed")


class GroupsOptions(JoinOptions):
    """Which groups of similar owners are written."""

    min_size: int = declare_setting(
        2, IntRange(1), "Keep only groups with at least this many members."
    )


class ProfileOptions(JoinOptions):
    """Which thresholds are profiled."""

    threshold: Fraction = declare_setting(
        Fraction(1, 2),
        parse_fraction,
        "The lowest threshold. Each multiple of 0.05 above it is profiled too.",
    )
    top_items: int = declare_setting(
        20, IntRange(0, 10_000), "How many of the most frequent items to list."
    )

    @classmethod
    def get_public_names(cls) -> list[str]:
        return [name for name in cls.get_field_names() if name not in UNUSED_PROFILE_SETTINGS]
