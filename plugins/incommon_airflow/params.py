"""The DAG's params, generated from the fields of the settings."""

import dataclasses
import difflib
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from airflow.sdk import Param

from incommon.catalog.days import DAY_PATTERN
from incommon.config.inputs import DailyInputOptions, InputOptions
from incommon.config.jobs import JobOptions
from incommon.config.options import Choice, IntRange, parse_boolean, parse_fraction
from incommon.config.settings import JobConfig, Settings
from incommon.errors import Refusal

# The backfill form also shows this text, and has no other place for these warnings.
DATE_HELP = """\
For a single run: the day whose inputs are read. Blank: the logical date, if it is over, else \
yesterday. FOR A BACKFILL: leave this blank, and pick whole days. Airflow drops all params unless \
you tick "Override parameters on existing runs". It considers a day missing if a single run \
published it; if the backfill's result differs, that day is left as it is, and its run fails.\
"""


def build_dag_params(settings: Settings, jobs: Sequence[JobConfig]) -> dict[str, Param]:
    """All are blank by default, so that only the settings file defines defaults."""
    params = {"date": _create_date_param(), "stale": _create_stale_param()}
    for section, name, field in _list_offered_settings(settings, jobs):
        if name not in params:
            params[name] = _create_setting_param(field, section)
    return params


def select_setting_params(
    settings: Settings, params: Mapping[str, Any], declared: Container[str]
) -> dict[str, Any]:
    """Return the non-blank `params` that are settings. Refuse others unless they are `declared`."""
    offered = _list_offered_settings(settings, list(settings.all_jobs.values()))
    known = [name for _, name, _ in offered]
    for name in sorted(params.keys() - {"date", "stale", *known}):
        if name not in declared:
            matches = difflib.get_close_matches(name, ["date", *known], 1)
            raise Refusal(f"unknown param {name}{''.join(f'; did you mean {m}?' for m in matches)}")
    return {name: params[name] for name in known if params.get(name) not in (None, "", [])}


def _list_offered_settings(
    settings: Settings, jobs: Sequence[JobConfig]
) -> Iterator[tuple[str, str, dataclasses.Field[Any]]]:
    """Yield the form's section, the name and the field of each setting that changes a result."""
    general_fields = Settings.__dataclass_fields__
    input_fields = DailyInputOptions.__dataclass_fields__
    inputs = list(dict.fromkeys(job.input for job in jobs))
    yield "Every job", "jobs", general_fields["jobs"]
    for section, name in (("Every job", "accept_drop"), ("Windows", "window_days")):
        yield section, name, input_fields[name]
        yield from ((section, scope.flat_names[name], input_fields[name]) for scope in inputs)
    yield from (("Every job", field.name, field) for field in dataclasses.fields(JobOptions))
    yield "Windows", "max_missing_days", general_fields["max_missing_days"]
    for job in jobs:
        for field in dataclasses.fields(job.options):
            name = field.name if job.inherits_setting(field.name) else job.flat_names[field.name]
            yield job.title, name, field
    for job in jobs:
        for field in dataclasses.fields(job.options):
            yield "For one job", job.flat_names[field.name], field
    for field in dataclasses.fields(InputOptions):
        yield "Reading every input", field.name, field
    for scope in inputs:
        for field in dataclasses.fields(InputOptions):
            yield "Reading one input", scope.flat_names[field.name], field


def _create_date_param() -> Param:
    return _create_param(
        DATE_HELP,
        ui_schema={"title": "Day", "type": ["string", "null"], "format": "date"},
        constraints={"type": ["string", "integer", "null"], "pattern": f"^$|{DAY_PATTERN}"},
    )


def _create_stale_param() -> Param:
    labels = {"null": "no", "true": "yes"}
    return _create_param(
        "Only rebuild the day's stale outputs, from its snapshots and recorded settings.",
        ui_schema={
            "section": "Windows",
            "type": ["string", "null"],
            "enum": [None, "true"],
            "values_display": labels,
        },
        constraints={},
    )


def _create_setting_param(field: dataclasses.Field[Any], section: str) -> Param:
    """The schema rejects obviously invalid values. The setting's parser rejects the rest."""
    parse = field.metadata["parse"]
    ui_schema: dict[str, Any] = {"section": section, "type": ["string", "null"]}
    constraints: dict[str, Any] = {}
    if isinstance(parse, Choice) or parse is parse_boolean:
        choices = parse.choices if isinstance(parse, Choice) else ("true", "false")
        labels = {"null": "as configured"} | {choice: choice for choice in choices}
        ui_schema |= {"enum": [None, *choices], "values_display": labels}
    if isinstance(parse, Choice):
        constraints = {"enum": [None, "", *parse.choices]}
    elif isinstance(parse, IntRange):
        constraints = {"minimum": parse.minimum, "maximum": parse.maximum}
        ui_schema |= {"type": ["integer", "null"], **constraints}
    elif parse is parse_fraction:
        constraints = {"exclusiveMinimum": 0, "maximum": 1}
    return _create_param(f"{field.metadata['help']} Blank: as configured.", ui_schema, constraints)


def _create_param(
    description: str, ui_schema: dict[str, Any], constraints: dict[str, Any]
) -> Param:
    """Return a param whose `ui_schema` does not restrict what `--conf` may contain.

    For example, the date picker needs the format "date", which would forbid 20150801. The form
    reads the schema's top level, while a draft 7 validator applies only the `$ref`.
    """
    validation_schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$ref": "#/definitions/valid",
        "definitions": {"valid": constraints},
    }
    return Param(None, description, schema=ui_schema | validation_schema)
