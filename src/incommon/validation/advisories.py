"""The checks that flag an output but never fail it: coverage, volume and stored ignored ids."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from statistics import median

from incommon.catalog.days import ONE_DAY, get_day_start
from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import CheckResult, Manifest, get_effective_settings
from incommon.catalog.snapshots import SnapshotStore
from incommon.catalog.versions import list_stored_days, list_versions, load_baselines
from incommon.config.settings import JobConfig
from incommon.formats.id_lists import read_id_list
from incommon.formats.staged_sets import StagedSets
from incommon.validation.input_volume import COLLAPSE_FACTOR, MIN_OWNERS

# Bounds on the search for ignored ids, which every run makes. `incommon erase` searches everything.
MAX_DIRECTORIES_SEARCHED = 32
MAX_BLOCKS_SEARCHED = 32
CHECKSUM_KEY = "ignore_owners_sha256"
MAX_VOLUME_RATIO = 2
MIN_VOLUME_CHANGE = 10  # A large ratio of tiny counts, such as 3 to 1, is not significant.


def check_coverage(run: JobRun, manifest: Manifest) -> Iterator[CheckResult]:
    """Flag a day that has not ended, and a window with a missing or nearly empty day."""
    if manifest.staged_at < get_day_start(run.day + ONE_DAY, run.settings.timezone).timestamp():
        yield CheckResult("day", "flagged", f"{run.day} had not ended when its input was staged")
    problems = [f"it lacks {', '.join(manifest.missing_days)}"] * bool(manifest.missing_days)
    for reference in manifest.snapshots:
        others = [other.owner_count for other in manifest.snapshots if other is not reference]
        median_count = median(others) if others else 0
        if median_count >= MIN_OWNERS and reference.owner_count * COLLAPSE_FACTOR < median_count:
            counts = f"{reference.owner_count:,} owners, not about {median_count:,.0f}"
            problems.append(f"{reference.day} has {counts}")
    if problems:
        yield CheckResult("window", "flagged", "; ".join(problems))


def check_ignored_ids(run: JobRun, manifest: Manifest) -> Iterator[CheckResult]:
    """Flag ids in `ignore_owners` that are still stored. The result does not name them."""
    if not (path := manifest.settings.get("ignore_owners")):
        return
    ids, items_are_owners = read_id_list(path).ids, run.job.input.items_are_owners
    for directory in islice(_list_unfiltered_directories(run, manifest), MAX_DIRECTORIES_SEARCHED):
        sets = StagedSets(run.storage, directory)
        with suppress(FileNotFoundError, ValueError):  # It was just replaced, or is damaged.
            is_small = sum(len(file.offsets) for file in sets.files) <= MAX_BLOCKS_SEARCHED
            if sets.find_ids(ids if is_small else ids[-MAX_BLOCKS_SEARCHED:], items_are_owners):
                url = run.storage.get_url(directory)
                detail = f"ids that {path} lists are still stored, as in {url}"
                advice = f"`incommon erase --ids-file {path}` removes them"
                yield CheckResult("ignored", "flagged", f"{detail}. {advice}")
                return


def _list_unfiltered_directories(run: JobRun, manifest: Manifest) -> Iterator[str]:
    """Yield the versions made with another list, newest first, after the window's snapshots."""
    store = SnapshotStore(run.storage, run.job.input.name)
    for reference in manifest.snapshots[: MAX_DIRECTORIES_SEARCHED // 2]:
        yield store.get_directory(reference.current_id)
    checksum = manifest.settings[CHECKSUM_KEY]
    for day in list_stored_days(run.storage, run.job.name)[: -MAX_DIRECTORIES_SEARCHED - 1 : -1]:
        for version in list_versions(run.storage, run.job.name, day):
            if (stored := version.manifest) and stored.settings.get(CHECKSUM_KEY) != checksum:
                yield version.directory


def check_volume(run: JobRun, manifest: Manifest) -> Iterator[CheckResult]:
    """Compare the counters with earlier days and with the replaced version, if there are any."""
    baselines = load_baselines(run.storage, run.job.name, run.day)
    earlier, replaced = baselines.earlier, [baselines.replaced] if baselines.replaced else []
    changes = [
        *_find_change("owners", manifest, earlier, "a median of {}"),
        *_find_change("links", manifest, earlier, "a median of {}"),
        *_find_row_change(run.job, manifest, earlier, "a median of {}"),
        *_find_row_change(run.job, manifest, replaced, "{} in the version that it replaces"),
    ]
    if changes:
        yield CheckResult("volume", "flagged", "; ".join(changes))
    elif earlier:
        yield CheckResult("volume", "passed", f"consistent with {len(earlier)} earlier days")
    elif replaced:
        yield CheckResult("volume", "passed", "consistent with the version that it replaces")


def _find_row_change(
    job: JobConfig, manifest: Manifest, baselines: list[Manifest], template: str
) -> Iterator[str]:
    """The row count depends on the settings, so across settings only a collapse is reported."""
    settings = get_effective_settings(job, manifest)
    if comparable := [b for b in baselines if get_effective_settings(job, b) == settings]:
        yield from _find_change("rows", manifest, comparable, template)
    elif manifest.counters["rows"] * COLLAPSE_FACTOR < _get_median("rows", baselines):
        yield from _find_change("rows", manifest, baselines, f"{template}, with other settings")


def _find_change(
    counter: str, manifest: Manifest, baselines: list[Manifest], template: str
) -> Iterator[str]:
    """Describe a large change of `counter`. `template` formats the median of `baselines`."""
    actual, expected = manifest.counters[counter], _get_median(counter, baselines)
    is_in_range = expected / MAX_VOLUME_RATIO <= actual <= expected * MAX_VOLUME_RATIO
    if baselines and abs(actual - expected) >= MIN_VOLUME_CHANGE and not is_in_range:
        yield f"{actual:,} {counter}, against {template.format(f'{expected:,.0f}')}"


def _get_median(counter: str, manifests: list[Manifest]) -> float:
    return median(manifest.counters[counter] for manifest in manifests) if manifests else 0
