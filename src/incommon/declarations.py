"""Turns `[input.NAME]` and `[job.NAME]` tables into inputs and jobs with default options."""

import copy
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from incommon.config.inputs import DailyInputOptions, parse_identifier
from incommon.config.settings import GeneralOptions, InputConfig, JobConfig, Scope
from incommon.errors import Refusal
from incommon.jobs import DEFAULT_JOBS, PREDEFINED_INPUTS, PREDEFINED_JOBS, JobDeclaration
from incommon.registry import find_algorithm, list_algorithm_names

DECLARATION_KEYS = ("algorithm", "input", "of")
RESERVED_NAMES = {
    **dict.fromkeys(("logs", "locks", "passes", "rollbacks"), "a directory of the root"),
    **dict.fromkeys(("resolve_date", "clean_up", "rebuild_stale"), "a task of the DAG"),
    **dict.fromkeys(("input", "job"), "a table of the settings file"),
}
Tables = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Declarations:
    """The predefined inputs and jobs and the declared ones, before any setting applies.

    `fields` has the dataclass field of every setting, by its flat spelling.
    """

    inputs: dict[str, InputConfig]
    jobs: dict[str, JobConfig]
    fields: dict[str, dataclasses.Field[Any]]

    @classmethod
    def from_tables(cls, input_tables: Tables, job_tables: Tables) -> Self:
        """Raise Refusal, naming the key and the allowed values, for an invalid declaration."""
        inputs = {name: make_input(name) for name in (*PREDEFINED_INPUTS, *input_tables)}
        jobs = {}
        for name in map(str, (*PREDEFINED_JOBS, *job_tables)):
            declaration = _parse_declaration(name, job_tables.get(name, {}), inputs)
            job = make_job(name, declaration, inputs[declaration.input])
            jobs[name] = dataclasses.replace(job, is_default=name in (job_tables or DEFAULT_JOBS))
        return cls(inputs, jobs, _collect_fields(inputs, jobs))

    @property
    def scopes(self) -> dict[str, Scope[Any]]:
        return {**self.jobs, **self.inputs}


def make_input(name: str) -> InputConfig:
    defaults = DailyInputOptions.from_mapping(
        {"items_are_owners": False} | PREDEFINED_INPUTS.get(name, {})
    )
    return InputConfig(name=name, options=defaults, defaults=defaults)


def make_job(name: str, declaration: JobDeclaration, input_config: InputConfig) -> JobConfig:
    try:
        algorithm = find_algorithm(declaration.algorithm, declaration.of)
    except ValueError as error:
        raise Refusal(f"job.{name}.{error}") from None
    numbers = range(1, algorithm.step_count + 1)
    return JobConfig(
        name=name,
        algorithm=algorithm.name,
        of=algorithm.of,
        input=input_config,
        options=algorithm.options_type(),
        step_names=tuple(declaration.step_names.format(job=name, number=n) for n in numbers),
        algorithm_columns=algorithm.columns,
        inherited_names=declaration.inherited_names,
    )


def _parse_declaration(
    name: str, table: Mapping[str, Any], inputs: Mapping[str, InputConfig]
) -> JobDeclaration:
    values = {key: table[key] for key in DECLARATION_KEYS if key in table}
    if predefined := PREDEFINED_JOBS.get(name):
        side = find_algorithm(predefined.algorithm, predefined.of).of
        for key, expected in (("algorithm", predefined.algorithm), ("of", side)):
            if values.get(key, expected) != expected:
                raise Refusal(
                    f"job.{name}.{key} cannot be {values[key]!r}: expected {expected}, because "
                    "that job is predefined. Give the new job another name"
                )
        values = predefined._asdict() | values
    for key, choices in (("algorithm", list_algorithm_names()), ("input", list(inputs))):
        if values.get(key) not in choices:
            problem = f"cannot be {values[key]!r}" if key in values else "is missing"
            raise Refusal(f"job.{name}.{key} {problem}: expected one of {', '.join(choices)}")
    return JobDeclaration(**values)


def _collect_fields(
    inputs: Mapping[str, InputConfig], jobs: Mapping[str, JobConfig]
) -> dict[str, dataclasses.Field[Any]]:
    """Return every setting's field. Raise Refusal if a name or a flat spelling is ambiguous."""
    scopes: list[tuple[str, Scope[Any]]] = [
        *((f"input.{name}", scope) for name, scope in inputs.items()),
        *((f"job.{name}", scope) for name, scope in jobs.items()),
    ]
    fields = {field.name: field for field in dataclasses.fields(GeneralOptions)}
    for _, scope in scopes:
        for field in dataclasses.fields(scope.options):
            if scope.inherits_setting(field.name):
                fields.setdefault(field.name, field)
    meanings = dict.fromkeys(fields, "a top-level setting")
    taken_names = meanings | RESERVED_NAMES
    for key, scope in scopes:
        try:
            parse_identifier(scope.name)
        except ValueError as error:
            raise Refusal(f"{key!r} is not a valid name: {error}") from None
        if scope.name in taken_names:
            raise Refusal(f"{key} needs another name: {scope} is {taken_names[scope.name]}")
        taken_names[scope.name] = f"also {key}"
        for field in dataclasses.fields(scope.options):
            if (flat_name := f"{scope}_{field.name}") in meanings:
                raise Refusal(
                    f"{key} needs another name: {flat_name} would mean both {key}.{field.name} "
                    f"and {meanings[flat_name]}"
                )
            fields[flat_name], meanings[flat_name] = copy.copy(field), f"{key}.{field.name}"
            fields[flat_name].name = flat_name
    return fields
