"""Compares a run's settings with the configured ones, a manifest's and an earlier pass's."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest, list_ineffective_settings
from incommon.catalog.paths import get_pass_path
from incommon.config.option_style import format_option_name, format_options
from incommon.config.settings import GeneralOptions, JobConfig, Settings
from incommon.errors import Refusal
from incommon.records import Record, encode_record, read_record
from incommon.storage.contract import Storage


def find_overrides(run: JobRun) -> dict[str, Any]:
    """Return the settings that affect the job's rows and differ from the configured values."""
    if not run.configured_settings:
        return {}
    configured = _get_result_settings(run.configured_settings.all_jobs[run.job_name])
    ineffective_names = list_ineffective_settings(run.job.options)
    return {
        name: value
        for name, value in _get_result_settings(run.job).items()
        if value != configured[name] and name not in ineffective_names
    }


def get_recorded_settings(job: JobConfig, manifest: Manifest) -> dict[str, Any]:
    """Return, as JSON, what `apply_recorded_settings` needs to compute the same rows again."""
    options: dict[str, Any] = job.options.from_mapping(manifest.settings).to_json()
    return options | {
        "window_days": manifest.settings.get("window_days", 1),
        "items_are_owners": manifest.settings.get("items_are_owners"),
        "max_missing_days": len(manifest.missing_days),
        "output_format": manifest.output_format,
    }


def apply_recorded_settings(
    settings: Settings, job: JobConfig, recorded: dict[str, Any]
) -> Settings:
    """Return `settings` with the `recorded` values in effect for `job` and its input."""
    items_are_owners = recorded["items_are_owners"]
    if items_are_owners is None:
        items_are_owners = job.input.defaults.items_are_owners
    input_config = job.input.with_options(
        window_days=recorded["window_days"], items_are_owners=items_are_owners
    )
    options = job.options.from_mapping(vars(job.options) | recorded)
    return replace(
        settings.with_job(replace(job, input=input_config, options=options)),
        max_missing_days=max(recorded["max_missing_days"], settings.max_missing_days),
        output_format=recorded["output_format"],
    )


def select_rebuild_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of a run that also apply to a rebuild: none that changes its rows."""
    names = set(GeneralOptions.get_field_names()) - {"max_missing_days", "output_format"}
    return {n: value for n, value in options.items() if n in names or n.endswith("ignore_owners")}


def validate_rebuild_options(options: Mapping[str, Any]) -> None:
    for name in sorted(options.keys() - select_rebuild_options(options).keys()):
        raise Refusal(
            f"{format_option_name(name)} does not apply to {format_option_name('stale')}: a stale "
            "day is rebuilt with the settings that it was published with"
        )


def _get_result_settings(job: JobConfig) -> dict[str, Any]:
    return {
        **job.options.to_json(),
        **job.input.read_options.to_json(),
        "window_days": job.input.options.window_days,
        "items_are_owners": job.input.items_are_owners,
    }


class RunPass(Record, frozen=True):
    """One pass of the DAG run that has a day as its logical date. Clearing it starts the next."""

    clear_count: int
    params: dict[str, Any]
    was_refused: bool = False


def validate_params_are_intended(
    storage: Storage, day: date, clear_count: int, params: dict[str, Any], is_backfill: bool
) -> None:
    """Refuse a backfill's pass if its `params` may be inherited. Repeating it confirms them.

    A backfill clears a day's existing run. Unless its params override them, Airflow keeps that
    run's params, and a task cannot distinguish the two cases.
    """
    path, previous = get_pass_path(day), None
    with suppress(FileNotFoundError, Refusal):
        previous = read_record(RunPass, storage, path)
    is_inherited = not previous or (
        previous.params == params
        and previous.clear_count != clear_count
        and not previous.was_refused
    )
    is_refused = bool(is_backfill and clear_count and params and is_inherited)
    storage.write(path, [encode_record(RunPass(clear_count, params, is_refused))])
    if is_refused:
        raise Refusal(
            f"this run still has the params of its earlier pass: {format_options(**params)}. For "
            'the configured settings, backfill again and tick "Override parameters on existing '
            'runs". To use these params again, clear this task or repeat the backfill'
        )
