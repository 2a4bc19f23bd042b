"""The JSON for the page's overview: a few figures of each day, and the selected day in full."""

from datetime import UTC, date, datetime
from itertools import islice

from msgspec.structs import asdict

from incommon.algorithms.answers.lookup import Lookup
from incommon.algorithms.answers.models import pluralize
from incommon.catalog.days import ONE_DAY, get_local_day
from incommon.catalog.outputs import Highlights, PublishedOutput
from incommon.catalog.versions import list_versions
from incommon.config.columns import ColumnKind
from incommon.config.option_style import format_options
from incommon.config.settings import InputConfig, JobConfig, Settings
from incommon.errors import Refusal
from incommon.lookup.exports import export_skipped_lines
from incommon.lookup.history import DayState, JobState, RecentDays, RunState
from incommon.lookup.search import make_lookup
from incommon.registry import get_algorithm
from incommon.storage.contract import Storage
from incommon_airflow.page.comparisons import Json, describe_baseline
from incommon_airflow.pipelines import list_dag_jobs

MAX_SKIPPED_LINES = 10


def make_overview(settings: Settings, root: Storage, recent: RecentDays, day: date | None) -> Json:
    """A job is included if it is enabled, or has a run on one of the `recent` days."""
    jobs = [
        job
        for job in settings.all_jobs.values()
        if job.name in settings.jobs or any(state.jobs[job.name].newest for state in recent.days)
    ]
    selected = _select_day(settings, recent.days, day)
    return {
        "root": root.get_url(""),
        "yesterday": str(get_local_day(datetime.now(UTC), settings.timezone) - ONE_DAY),
        "jobs": [_describe_job(job, index, settings) for index, job in enumerate(jobs)],
        "days": [
            {"day": str(day), "jobs": {job.name: _describe_runs(states[job.name]) for job in jobs}}
            for day, states in recent.days
        ],
        "older_count": recent.older_count,
        "day": selected and str(selected.day),
        "cards": selected and {job.name: _make_card(root, job, selected) for job in jobs},
    }


def _select_day(settings: Settings, days: list[DayState], day: date | None) -> DayState | None:
    """Return the state of `day`, by default of the newest day on which some run has ended."""

    def has_ended(job: JobState) -> bool:
        return bool(job.live or (job.attempt and job.attempt.status not in ("waiting", "running")))

    if day:
        empty_state = DayState(day, dict.fromkeys(settings.all_jobs, JobState()))
        return next((state for state in days if state.day == day), empty_state)
    ended_days = (state for state in days if any(map(has_ended, state.jobs.values())))
    return next(ended_days, days[0] if days else None)


def _describe_job(job: JobConfig, index: int, settings: Settings) -> Json:
    # The DAG's first job on an input stages it for all. A job outside the DAG has no task.
    dag_jobs = [other for other in list_dag_jobs(settings) if other.input == job.input]
    return {
        "name": job.name,
        "title": job.title,
        "of": job.of,
        "index": index,
        "is_enabled": job.name in settings.jobs,
        "has_groups": bool(get_algorithm(job).summary),
        "stage_task": f"{dag_jobs[0]}.stage" if job in dag_jobs else None,
    }


def _describe_input(config: InputConfig) -> Json:
    """Each label is a pair of its singular and its plural."""
    owner, item = config.options.owner_label, config.options.item_label
    labels = {"owners": (owner, pluralize(owner)), "items": (item, pluralize(item))}
    return {"name": config.name, "items_are_owners": config.items_are_owners, "labels": labels}


def _describe_runs(state: JobState) -> Json:
    return {name: run and _describe_run(run) for name, run in state._asdict().items()}


def _describe_run(run: RunState) -> Json:
    source = run.manifest or run.record
    fields: Json = {"status": run.status, "run_id": source and source.run_id, "at": run.timestamp}
    if run.stale_reason:
        fields["stale_reason"] = run.stale_reason
    if manifest := run.manifest:
        fields |= {name: manifest.counters.get(name) for name in ("owners", "rows", "bad_lines")}
        fields |= {"seconds": round(sum(manifest.timings.values()), 3), "recall": manifest.recall}
    return fields


def _make_card(root: Storage, job: JobConfig, selected: DayState) -> Json:
    """`output` describes the live output, and the rest the newest run. An error stays local."""
    state = selected.jobs[job.name]
    card = _describe_runs(state) | {"input": _describe_input(job.input)}
    if not (newest := state.newest):
        return card
    card |= {"problem": newest.problem, "record": newest.record and asdict(newest.record)}
    try:
        for run, describe in ((newest, _describe_details), (state.live, _describe_live_output)):
            if run and run.manifest:
                output = PublishedOutput.from_manifest(root, job, run.directory, run.manifest)
                card |= describe(make_lookup(output)) | {"input": _describe_input(output.job.input)}
    except (Refusal, PermissionError) as error:
        card["problem"] = str(error)
    return card


def _describe_details(lookup: Lookup) -> Json:
    output, manifest = lookup.output, lookup.output.manifest
    # An older manifest lacks the settings that were added later.
    settings = output.job.options.from_mapping(manifest.settings).to_json() | manifest.settings
    has_bad_lines = manifest.counters.get("bad_lines")
    skipped = export_skipped_lines(output.storage, output.directory).rows if has_bad_lines else ()
    return {
        "settings": lookup.describe_settings(settings),
        "engine": manifest.engine,
        "filters": lookup.describe_filters(),
        "items": manifest.counters.get("items"),
        "timings": manifest.timings,
        "checks": list(map(asdict, manifest.checks)),
        "skipped": list(islice(skipped, MAX_SKIPPED_LINES)),
    }


def _describe_live_output(lookup: Lookup) -> Json:
    root, job, manifest = lookup.output.storage, lookup.output.job, lookup.output.manifest
    fields = {
        "url": lookup.output.url,
        "overrides": format_options(**manifest.overrides),
        "kept_count": len(list_versions(root, job.name, date.fromisoformat(manifest.day))[1:]),
        "histogram": manifest.similarity_histogram,
        "highlights": _describe_highlights(lookup),
        "baseline": describe_baseline(root, job, manifest),
    }
    return {"output": fields}


def _describe_highlights(lookup: Lookup) -> Json | None:
    output = lookup.output
    try:
        highlights = Highlights.load(output.storage, output.directory)
    except FileNotFoundError:  # Format 1 has none.
        return None
    ranking, (title, unit) = get_algorithm(output.job).ranking, lookup.get_highlight_labels()
    kinds = {column.name: column.kind for column in output.job.algorithm_columns}
    side = "items" if ranking and kinds[ranking.id_columns[0]] is ColumnKind.ITEM else "owners"
    fields = {name: value for name, value in asdict(highlights).items() if not name.startswith("_")}
    group_count = output.manifest.counters.get("groups")
    return fields | {"title": title, "unit": unit, "side": side, "group_count": group_count}
