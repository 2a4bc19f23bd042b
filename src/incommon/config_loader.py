"""Loads a pipeline's settings from `incommon.toml`, the environment and explicit options."""

import difflib
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import Field, dataclass, replace
from pathlib import Path
from typing import Any, Self

from incommon.config.cluster import ClusterOptions
from incommon.config.inputs import InputOptions, has_date
from incommon.config.jobs import parse_id_source
from incommon.config.option_style import format_option_name
from incommon.config.options import is_url, parse_location, parse_setting, to_json_value
from incommon.config.settings import GeneralOptions, InputConfig, JobConfig, Scope, Settings
from incommon.declarations import DECLARATION_KEYS, Declarations, Tables
from incommon.errors import Refusal

ENV_PREFIX = "INCOMMON_"
CONFIG_VARIABLE = "INCOMMON_CONFIG"
# Kubernetes sets these in every pod if a service's name starts with incommon. Matches NAME=VALUE.
KUBERNETES_VARIABLE = re.compile(
    r"\w*_(SERVICE_(HOST|PORT\w*)=|PORT_\d+_\w+=|PORT=(tcp|udp|sctp)://)"
)


@dataclass(frozen=True)
class ConfigDocument:
    """A settings file: its declarations, and its values by their flat spellings."""

    declarations: Declarations
    values: dict[str, Any]

    @classmethod
    def read(cls, file: Path | None = None) -> Self:
        """Read `file`, or else the default file, which need not exist."""
        path = file or config_file()
        if not (file or os.environ.get(CONFIG_VARIABLE) or path.exists()):
            return cls.parse({})
        try:
            return cls.parse(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, Refusal) as error:
            raise Refusal(f"{path}: {error}") from None

    @classmethod
    def parse(cls, document: Mapping[str, Any]) -> Self:
        values = dict(document)
        input_tables, job_tables = _pop_tables(values, "input"), _pop_tables(values, "job")
        declarations = Declarations.from_tables(input_tables, job_tables)
        tables = [(f"input.{name}", name, table) for name, table in input_tables.items()]
        tables += [(f"job.{name}", name, table) for name, table in job_tables.items()]
        for name in declarations.scopes:
            if isinstance(values.get(name), dict):
                tables.append((name, name, values.pop(name)))
        for key, name, table in tables:
            flat_names = declarations.scopes[name].flat_names
            declaration_keys = DECLARATION_KEYS if key.startswith("job.") else ()
            _validate_names(table, [*declaration_keys, *flat_names], f"[{key}]", lists_all=True)
            for option_name in table.keys() & flat_names:
                if flat_names[option_name] in values:
                    raise Refusal(f"{key}.{option_name} is also set as {flat_names[option_name]}")
                field = declarations.fields[flat_names[option_name]]
                parse_setting(field, table[option_name], f"{key}.{option_name}")
                values[flat_names[option_name]] = table[option_name]
        _validate_names(values, declarations.fields, "the file")
        return cls(declarations, values)


def config_file() -> Path:
    """Return the default settings file. Relative paths resolve against its directory."""
    return Path(os.environ.get(CONFIG_VARIABLE) or "incommon.toml").absolute()


def load_settings(options: Mapping[str, Any] | None = None, file: Path | None = None) -> Settings:
    """Apply the file, then the environment, then `options`. Refuse an option without effect.

    An explicit `file` belongs to one of several pipelines that share the environment, so it takes
    precedence over the environment, and so do its default `inbox` and `root`.
    """
    document, options = ConfigDocument.read(file), options or {}
    declarations = document.declarations
    from_environment = {
        name.removeprefix(ENV_PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.startswith(ENV_PREFIX) and name != CONFIG_VARIABLE and value
        if not KUBERNETES_VARIABLE.match(f"{name}={value}")
    }
    _validate_names(from_environment, declarations.fields, f"the {ENV_PREFIX} variables")
    _validate_names(options, declarations.fields, "the options")
    from_file = {"inbox": Settings.inbox, "root": Settings.root, **document.values}
    values = from_environment | from_file if file else from_file | from_environment
    values = _resolve_paths(declarations.fields, values, (file or config_file()).parent)
    values |= _resolve_paths(declarations.fields, options, Path.cwd())
    values = {name: value for name, value in values.items() if value is not None}
    settings = resolve_settings(declarations, values)
    for name in options.keys() & values:
        _validate_has_effect(name, settings, values)
    return settings


def serialize_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return `options` as JSON, with absolute paths, for `load_settings` in another process."""
    fields = ConfigDocument.read().declarations.fields
    return {
        name: to_json_value(parse_setting(fields[name], value, format_option_name(name)))
        for name, value in _resolve_paths(fields, options, Path.cwd()).items()
    }


def make_settings(**document: Any) -> Settings:
    """Return the settings that `document` gives as the content of a settings file alone."""
    parsed = ConfigDocument.parse(document)
    values = {name: value for name, value in parsed.values.items() if value is not None}
    return resolve_settings(parsed.declarations, values)


def resolve_settings(declarations: Declarations, values: Mapping[str, Any]) -> Settings:
    """Apply `values`, by their flat spellings, to every input and job of `declarations`."""
    general = GeneralOptions.from_mapping(values)
    for name in values.keys() - GeneralOptions.get_field_names():
        parse_setting(declarations.fields[name], values[name], format_option_name(name))
    inputs = {name: _apply_values(scope, values) for name, scope in declarations.inputs.items()}
    jobs = {
        name: replace(_apply_values(job, values), input=inputs[job.input.name])
        for name, job in declarations.jobs.items()
    }
    for input_config in inputs.values():
        _validate_patterns(input_config)
    for job in jobs.values():
        _validate_column_names(job)
    enabled_names = general.jobs if "jobs" in values else [n for n in jobs if jobs[n].is_default]
    if not enabled_names or not set(enabled_names) <= jobs.keys():
        raise Refusal(
            f"{format_option_name('jobs')} cannot be {values['jobs']!r}: expected one or more of "
            f"{', '.join(jobs)}"
        )
    return Settings(
        **vars(replace(general, jobs=tuple(dict.fromkeys(enabled_names)))),
        all_inputs=inputs,
        all_jobs=jobs,
        command_input_options=InputOptions.from_mapping(values),
    )


def _pop_tables(values: dict[str, Any], kind: str) -> Tables:
    tables = values.pop(kind, {})
    if not isinstance(tables, dict) or not all(isinstance(each, dict) for each in tables.values()):
        raise Refusal(f"{kind} cannot be {tables!r}: expected tables of the form [{kind}.NAME]")
    return tables


def _validate_names(
    names: Collection[str], known_names: Collection[str], source: str, lists_all: bool = False
) -> None:
    for name in sorted(set(names) - set(known_names)):
        if close_matches := difflib.get_close_matches(name, known_names, 1):
            raise Refusal(f"unknown setting {name} in {source}; did you mean {close_matches[0]}?")
        allowed = f": expected one of {', '.join(known_names)}" if lists_all else ""
        raise Refusal(f"unknown setting {name} in {source}{allowed}")


def _resolve_paths(
    fields: Mapping[str, Field[Any]], values: Mapping[str, Any], directory: Path
) -> dict[str, Any]:
    """Make relative paths absolute, so that they mean the same in every process."""
    resolved = dict(values)
    for name, value in values.items():
        is_path = fields[name].metadata["parse"] in (parse_location, parse_id_source)
        if is_path and isinstance(value, str) and value and not is_url(value):
            # Unlike `Path.expanduser`, this never raises.
            resolved[name] = os.path.normpath(directory / os.path.expanduser(value))  # noqa: PTH111
    return resolved


def _find_sources(scope: Scope[Any], values: Collection[str]) -> dict[str, str]:
    """Return, for each option of `scope` that `values` sets, the name of the setting that does."""
    return {
        name: flat_name if flat_name in values else name
        for name, flat_name in scope.flat_names.items()
        if flat_name in values or (name in values and scope.inherits_setting(name))
    }


def _apply_values[ScopeT: Scope[Any]](scope: ScopeT, values: Mapping[str, Any]) -> ScopeT:
    explicit = {name: values[source] for name, source in _find_sources(scope, values).items()}
    return scope.with_options(**explicit | scope.options.get_implied_settings(explicit))


def _validate_patterns(input_config: InputConfig) -> None:
    options, flat_names = input_config.options, input_config.flat_names
    if not options.log:
        raise Refusal(
            f"input.{input_config}.log is missing: expected a pattern in the inbox, such as "
            f"{input_config}_YYYYMMDD.csv"
        )
    for name, pattern in (("log", options.log), ("marker", options.marker)):
        if pattern and not has_date(pattern) and not options.date_column:
            setting = format_option_name(flat_names[name])
            date_column = format_option_name(flat_names["date_column"])
            raise Refusal(
                f"{setting} cannot be {pattern!r}: expected YYYYMMDD or YYYY-MM-DD in it, to stand "
                f"for the day, unless {date_column} is set"
            )


def _validate_column_names(job: JobConfig) -> None:
    # `dt` is the partition column of the job's Hive table.
    names = [*(column.name for column in job.columns), "dt"]
    if len(set(names)) < len(names):
        raise Refusal(
            f"the labels of input.{job.input} would give {job} two columns of one name: "
            f"{', '.join(names)}. Change owner_label or item_label"
        )


def _validate_has_effect(name: str, settings: Settings, values: Collection[str]) -> None:
    """Refuse the explicit option `name` unless it affects an enabled job."""
    if name in ClusterOptions.get_field_names() and not settings.on_hadoop:
        raise Refusal(
            f"{format_option_name(name)} applies only on Hadoop, and root is {settings.root}"
        )
    if name in GeneralOptions.get_field_names():
        return
    jobs, reasons = settings.enabled_jobs, []
    scopes: list[Scope[Any]] = [*jobs, *(job.input for job in jobs)]
    for scope in scopes:
        sources = _find_sources(scope, values)
        for option_name, flat_name in scope.flat_names.items():
            if name not in (option_name, flat_name):
                continue
            if reason := scope.options.find_disabling_setting(option_name):
                reasons.append(f"{scope} runs with {reason}")
            elif sources.get(option_name) == name:
                return
            else:
                reasons.append(f"{format_option_name(flat_name)} sets it there")
    reasons.append(f"only {', '.join(settings.jobs)} will run")
    raise Refusal(f"{format_option_name(name)} does not apply: {reasons[0]}")
