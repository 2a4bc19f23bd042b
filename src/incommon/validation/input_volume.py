"""Checks of a day's input against earlier days: a partial, swapped or repeated delivery."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from fractions import Fraction
from itertools import pairwise
from statistics import median
from typing import Self

from incommon.catalog.input_profile import InputProfile, Overlap
from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import CheckResult, Manifest
from incommon.catalog.versions import BASELINE_DAY_COUNT, load_baselines
from incommon.config.option_style import format_options

SIZE_CHECK, OVERLAP_CHECK = "log", "overlap"
MIN_FRACTION_OF_REPLACED = Fraction(9, 10)
MIN_FRACTION_OF_EARLIER = Fraction(1, 2)
MIN_UNFLAGGED_FRACTION = Fraction(6, 10)
MIN_OWNERS = 100  # A smaller input is a test, or too small for its size to be significant.
COLLAPSE_FACTOR = 10
# The median overlap must predict this many shared ids in the samples, or a collapse may be chance.
MIN_EXPECTED_TO_FLAG, MIN_EXPECTED_TO_FAIL = 8, 20
MAX_OVERLAP_AGE = timedelta(days=14)  # Ids turn over, so older days are not comparable.


@dataclass(frozen=True)
class InputSummary:
    """One day of one input. `counts` are its owners and links before any filter."""

    day: str
    counts: dict[str, int]
    accepted_drop: bool
    profile: InputProfile | None

    @classmethod
    def from_counters(
        cls,
        day: str,
        counters: Mapping[str, int],
        accepted_drop: bool,
        profile: InputProfile | None,
    ) -> Self:
        # Format 1 records only part of what the filters removed.
        links = counters.get("links", 0) + counters.get("ignored_links", 0)
        owners = counters.get("log_owners", counters.get("owners", 0))
        counts = {"owners": owners, "links": counters.get("log_links", links)}
        return cls(day, counts, accepted_drop, profile)

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Self:
        return cls.from_counters(
            manifest.day, manifest.counters, manifest.accepted_drop, manifest.profile
        )

    @property
    def is_baseline(self) -> bool:
        return self.counts["owners"] >= MIN_OWNERS


@dataclass(frozen=True)
class InputComparison:
    """`accepted_drop` is true if a check would have failed without `accept_drop`."""

    results: list[CheckResult]
    accepted_drop: bool

    @property
    def failure(self) -> str | None:
        return next((result.detail for result in self.results if result.status == "failed"), None)


def check_input(run: JobRun, manifest: Manifest) -> list[CheckResult]:
    """Check the day's own input, and record in `manifest` whether a drop was accepted."""
    replaced, earlier = load_published_summaries(run, run.day)
    comparison = compare_input(run, InputSummary.from_manifest(manifest), replaced, earlier)
    manifest.accepted_drop = comparison.accepted_drop
    return comparison.results


def load_published_summaries(
    run: JobRun, day: date
) -> tuple[InputSummary | None, list[InputSummary]]:
    """Return the input of the live output of `day`, and those of the days before, oldest first."""
    # One more day than is compared, so that a weekly turnover of ids counts as typical.
    baselines = load_baselines(run.storage, run.job.name, day, BASELINE_DAY_COUNT + 1)
    replaced = InputSummary.from_manifest(baselines.replaced) if baselines.replaced else None
    return replaced, list(map(InputSummary.from_manifest, baselines.earlier))


def compare_input(
    run: JobRun, summary: InputSummary, replaced: InputSummary | None, earlier: list[InputSummary]
) -> InputComparison:
    """Compare `summary`, of any day of the run's window, with what it replaces and follows."""
    if not summary.counts["owners"]:
        return InputComparison([CheckResult(SIZE_CHECK, "failed", "the log is empty")], False)
    is_accepted = run.accepts_drop_on(date.fromisoformat(summary.day))
    outcomes = [_compare_size(summary, replaced, earlier[-BASELINE_DAY_COUNT:])]
    outcomes += _compare_ids(summary, replaced, earlier)
    results, accepted_drop = [], False
    for outcome in outcomes:
        result = outcome.result
        if result.status == "failed" and (is_accepted or outcome.is_already_published):
            accepted_drop = True
            result = CheckResult(result.name, "flagged", f"a drop was accepted: {result.detail}")
        elif result.status == "failed":
            advice = f"If the input is correct, {describe_acceptance(run, summary.day)}"
            result = CheckResult(result.name, "failed", f"held back: {result.detail}. {advice}")
        results.append(result)
    return InputComparison(results, accepted_drop)


def describe_acceptance(run: JobRun, day: str) -> str:
    return f"run {day} with {format_options(**{f'{run.job.input.name}_accept_drop': True})}"


@dataclass(frozen=True)
class _CheckOutcome:
    """A failure that `is_already_published` was accepted before, so a rerun is accepted too."""

    result: CheckResult
    is_already_published: bool = False


def _compare_size(
    summary: InputSummary, replaced: InputSummary | None, earlier: list[InputSummary]
) -> _CheckOutcome:
    drops = [*_find_drops_from_replaced(summary, replaced)]
    drops += _find_drops_from_earlier(summary, earlier, MIN_FRACTION_OF_EARLIER)
    if drops:
        is_accepted_size = False
        if replaced and replaced.accepted_drop:
            is_accepted_size = all(n >= replaced.counts[key] for key, n in summary.counts.items())
        return _CheckOutcome(CheckResult(SIZE_CHECK, "failed", "; ".join(drops)), is_accepted_size)
    warnings = list(_find_drops_from_earlier(summary, earlier, MIN_UNFLAGGED_FRACTION))
    previous = earlier[-1].profile if earlier else None
    if previous and summary.profile and previous.checksum == summary.profile.checksum:
        warnings.append(f"it is an exact copy of {earlier[-1].day}")
    if warnings:
        return _CheckOutcome(CheckResult(SIZE_CHECK, "flagged", "; ".join(warnings)))
    counts = ", ".join(f"{count:,} {name}" for name, count in summary.counts.items())
    return _CheckOutcome(CheckResult(SIZE_CHECK, "passed", counts))


def _find_drops_from_replaced(
    summary: InputSummary, replaced: InputSummary | None
) -> Iterator[str]:
    if replaced and replaced.is_baseline:
        for name, replaced_count in replaced.counts.items():
            if (count := summary.counts[name]) < MIN_FRACTION_OF_REPLACED * replaced_count:
                yield (
                    f"{count:,} {name}, under {float(MIN_FRACTION_OF_REPLACED):.0%} of the "
                    f"{replaced_count:,} in the version that it would replace"
                )


def _find_drops_from_earlier(
    summary: InputSummary, earlier: list[InputSummary], min_fraction: Fraction
) -> Iterator[str]:
    baselines: list[InputSummary] = []
    for other in earlier:
        if other.is_baseline:
            baselines.append(other)
        elif other.accepted_drop:  # It is the new baseline, although too small to compare with.
            baselines.clear()
    for name, count in summary.counts.items() if baselines else ():
        min_count, day = min((other.counts[name], other.day) for other in baselines)
        if count < min_fraction * min_count:
            yield (
                f"{count:,} {name}, under {float(min_fraction):.0%} of the "
                f"{min_count:,} of {day}, the fewest in the days before"
            )


def _compare_ids(
    summary: InputSummary, replaced: InputSummary | None, earlier: list[InputSummary]
) -> Iterator[_CheckOutcome]:
    """Detect a collapse of the overlap of owner ids or item ids with the days before.

    The day is compared with the most similar recent day, so that a weekend population passes.
    """
    first_day = str(date.fromisoformat(summary.day) - MAX_OVERLAP_AGE)
    history = [other.profile for other in earlier if other.profile and other.day >= first_day]
    if not (profile := summary.profile) or not history:
        return
    overlaps, collapses, failed_kinds = {}, [], []
    for kind in ("owners", "items"):
        overlap = overlaps[kind] = max(
            (_estimate_overlap(profile, other, kind) for other in history), key=lambda o: o.ratio
        )
        ratios = [_estimate_overlap(*pair, kind).ratio for pair in pairwise(history)]
        median_ratio = median(ratios) if ratios else 0
        expected_count = median_ratio * overlap.sample_size
        has_collapsed = overlap.ratio * COLLAPSE_FACTOR < median_ratio
        if has_collapsed and expected_count >= MIN_EXPECTED_TO_FLAG:
            collapses.append(
                f"{overlap.ratio:.0%} of its {kind} occur in the days before, against a median of "
                f"{median_ratio:.0%}"
            )
            has_collapsed_before = min(ratios) * COLLAPSE_FACTOR < median_ratio
            if expected_count >= MIN_EXPECTED_TO_FAIL and not has_collapsed_before:
                failed_kinds.append(kind)
    if len(history) == 1 and all(
        not overlap.shared_count and overlap.sample_size >= MIN_EXPECTED_TO_FLAG
        for overlap in overlaps.values()
    ):
        collapses.append("it has no owner and no item in common with the day before")
    if not collapses:
        shares = (f"{overlap.ratio:.0%} of its {kind}" for kind, overlap in overlaps.items())
        detail = f"{' and '.join(shares)} occur in the days before"
        yield _CheckOutcome(CheckResult(OVERLAP_CHECK, "passed", detail))
        return
    detail = f"{'; '.join(collapses)}, as when inputs are swapped or ids change format"
    if not (failed_kinds and summary.is_baseline and len(history) >= BASELINE_DAY_COUNT):
        yield _CheckOutcome(CheckResult(OVERLAP_CHECK, "flagged", detail))
        return
    replaced_profile = replaced.profile if replaced else None
    has_published_ids = replaced_profile is not None and all(
        _estimate_overlap(profile, replaced_profile, kind).ratio > 1 / 2 for kind in failed_kinds
    )
    yield _CheckOutcome(CheckResult(OVERLAP_CHECK, "failed", detail), has_published_ids)


def _estimate_overlap(left: InputProfile, right: InputProfile, kind: str) -> Overlap:
    overlap: Overlap = getattr(left, kind).estimate_overlap(getattr(right, kind))
    return overlap
