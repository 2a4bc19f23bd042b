"""What the page shows of a day's comparison with the published day before it."""

from datetime import date
from itertools import islice
from threading import Lock
from typing import Any

from incommon.catalog.manifest import Manifest, try_load_manifest
from incommon.catalog.outputs import MAX_HIGHLIGHT_ENTRIES
from incommon.catalog.versions import get_version_id, list_live_outputs
from incommon.config.settings import JobConfig
from incommon.lookup.diff import Comparison, find_directories, open_comparison
from incommon.registry import get_algorithm
from incommon.storage.contract import Storage

# Two larger outputs are compared only after a click, since the API server copies both.
MAX_AUTOMATIC_BYTES = 64 << 20
MAX_CACHED_COMPARISONS = 256

Json = dict[str, Any]


def get_comparison_key(earlier: Manifest, later: Manifest) -> str:
    """Identify the two versions. An erasure changes a version's rows, but not its id."""
    return "-".join(f"{get_version_id(side)}.{side.erased_count}" for side in (earlier, later))


def describe_baseline(root: Storage, job: JobConfig, manifest: Manifest) -> Json | None:
    """Describe the version with which the live output of `manifest` is compared, if any."""
    published, day = list_live_outputs(root, job.name), date.fromisoformat(manifest.day)
    previous_day = max((other for other in published if other < day), default=None)
    if not previous_day:
        return None
    if not (earlier := try_load_manifest(root, published[previous_day])):
        # The page then requests the comparison, whose error names the unreadable file.
        return {"day": str(previous_day), "key": None, "row_count": 0, "is_large": False}
    size = sum(side.counters.get("output_bytes", 0) for side in (earlier, manifest))
    key = get_comparison_key(earlier, manifest)
    row_count, is_large = earlier.counters.get("rows", 0), size > MAX_AUTOMATIC_BYTES
    return {"day": earlier.day, "key": key, "row_count": row_count, "is_large": is_large}


class ComparisonCache:
    """Holds results in memory, by the versions compared. One comparison runs at a time."""

    def __init__(self) -> None:
        self._results: dict[tuple[str, str], Json] = {}
        self._lock = Lock()

    def compare_with_previous_day(self, root: Storage, job: JobConfig, day: date) -> Json:
        directories = find_directories(root, job, day, job_name=job.title)
        manifests = (Manifest.load(root, directory) for directory in directories)
        url, key = root.get_url(job.name), get_comparison_key(*manifests)
        if result := self._results.get((url, key)):
            return result
        with self._lock:
            if not (result := self._results.get((url, key))):
                with open_comparison(root, job, *directories) as comparison:
                    result = _summarize_comparison(comparison)
                self._results[url, result["key"]] = result
                if len(self._results) > MAX_CACHED_COMPARISONS:
                    del self._results[next(iter(self._results))]
            return result


def _summarize_comparison(comparison: Comparison) -> Json:
    result: Json = {
        "key": get_comparison_key(comparison.earlier, comparison.later),
        "settings": comparison.get_differing_settings(),
    }
    if not get_algorithm(comparison.job).summary:
        return result | comparison.find_new_entries()._asdict()
    counts, events = comparison.find_group_events()
    first_events = [
        event._replace(previous_group_ids=event.previous_group_ids[:1])._asdict()
        for event in islice(events, MAX_HIGHLIGHT_ENTRIES)
    ]
    return result | {"counts": counts, "events": first_events}
