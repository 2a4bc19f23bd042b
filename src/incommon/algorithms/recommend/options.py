"""The settings of `recommend` and `evaluate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self

from incommon.config.jobs import JobOptions
from incommon.config.option_style import format_option_name
from incommon.config.options import (
    IntRange,
    Options,
    declare_setting,
    parse_boolean,
    parse_fraction,
)
from incommon.errors import Refusal

# How the ridge penalty grows with an item's owner count. Recall varies little from 0.25 to 0.65.
PENALTY_EXPONENT = 0.4


@dataclass(eq=False, repr=False)
class FloatRange:
    """Parses a number within inclusive bounds."""

    minimum: float
    maximum: float

    def __call__(self, value: Any) -> float:
        try:
            number = float(str(value))
        except ValueError:
            number = float("nan")
        if not self.minimum <= number <= self.maximum:
            raise ValueError(f"expected a number from {self.minimum:,} to {self.maximum:,}")
        return number


class RecommendOptions(JobOptions):
    """How many recommendations each owner gets, and how the model is fitted."""

    top_k: int = declare_setting(
        20, IntRange(1, 10_000), "How many items to recommend to each owner."
    )
    item_neighbours: int = declare_setting(
        200,
        IntRange(1, 100_000),
        "How many other items each item can recommend. The model's size and the scoring time "
        "are proportional to it.",
    )
    regularization: float = declare_setting(
        3.0,
        FloatRange(0, 1000),
        "The ridge penalty. A higher value trusts items with few owners less.",
    )
    owner_discount: float = declare_setting(
        0.5,
        FloatRange(0, 1),
        "In the fit, an owner's weight is its item count to the power of minus this.",
    )
    popularity_discount: float = declare_setting(
        0.12,
        FloatRange(0, 1),
        "An item's score is divided by its owner count to the power of this. A higher value "
        "recommends rarer items.",
    )
    fit_sample: Fraction = declare_setting(
        Fraction(1),
        parse_fraction,
        "Fit the model on this fraction of the owners, selected by a hash of the id. All owners "
        "are still scored.",
    )
    max_items: int | None = declare_setting(
        None, IntRange(1), "Filter out owners with more items than this."
    )


class EvaluationOptions(Options):
    """How `evaluate` splits the links, and whether it searches for better settings."""

    holdout: Fraction = declare_setting(
        Fraction(1, 5), parse_fraction, "Without a test log, the fraction of the links to test on."
    )
    seed: int = declare_setting(0, IntRange(0, 2**32 - 1), "Selects the links that are held out.")
    tune: bool = declare_setting(
        False, parse_boolean, "Search for better settings on a split of the training links alone."
    )

    @classmethod
    def from_explicit(cls, values: Mapping[str, Any], has_test_input: bool) -> Self:
        """Parse the explicit `values`, and refuse one that has no effect."""
        options = cls().with_explicit_settings(values)
        holdout, test, seed, tune = map(format_option_name, ("holdout", "test", "seed", "tune"))
        if has_test_input and values.get("holdout") is not None:
            raise Refusal(f"{holdout} does not apply with {test}")
        if has_test_input and values.get("seed") is not None and not options.tune:
            raise Refusal(f"{seed} applies with {test} only to {tune}")
        return options
