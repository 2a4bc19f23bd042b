"""A pipeline's resolved configuration: its general settings, its inputs and its jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from incommon.config.cluster import ClusterOptions
from incommon.config.columns import Columns
from incommon.config.inputs import PER_INPUT_SETTINGS, DailyInputOptions, InputOptions
from incommon.config.option_style import OptionStyle, make_config_file_style
from incommon.config.options import (
    Options,
    declare_setting,
    is_url,
    parse_location,
    parse_string_list,
)
from incommon.config.reading import ReadOptions
from incommon.config.schedule import ScheduleOptions
from incommon.config.storage import StorageOptions
from incommon.errors import Refusal

# Which side of an input an algorithm's result is about.
Side = Literal["owners", "items"]


@dataclass(frozen=True, kw_only=True)
class Scope[OptionsT: Options]:
    """An input or a job. `NAME_SETTING` is the flat spelling of each of its `options`."""

    name: str
    options: OptionsT = field(compare=False)

    def __str__(self) -> str:
        return self.name

    @property
    def flat_names(self) -> dict[str, str]:
        return {name: f"{self.name}_{name}" for name in self.options.get_field_names()}

    @property
    def option_style(self) -> OptionStyle:
        """The style for advice that must not affect another input or job."""
        return make_config_file_style(self.flat_names)

    def with_options(self, **values: Any) -> Self:
        return replace(self, options=replace(self.options, **values))

    def inherits_setting(self, option_name: str) -> bool:
        """Return whether the top-level setting `option_name` applies here."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class InputConfig(Scope[DailyInputOptions]):
    """A named daily data set. `defaults` are its options before any setting applies."""

    defaults: DailyInputOptions = field(compare=False)

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions.from_attributes(self.options)

    @property
    def items_are_owners(self) -> bool:
        return bool(self.options.items_are_owners)

    def inherits_setting(self, option_name: str) -> bool:
        return option_name not in PER_INPUT_SETTINGS


@dataclass(frozen=True, kw_only=True)
class JobConfig(Scope[Any]):
    """A name for one algorithm on one input. `registry.get_algorithm` returns the algorithm.

    Attributes:
        step_names: The task id of each of the algorithm's steps.
        algorithm_columns: The columns under the fixed names that the algorithm's SQL uses.
        inherited_names: Those of `PER_JOB_SETTINGS` whose top-level value applies to this job.
        is_default: Whether the job runs when the setting `jobs` is not set.
    """

    # Their meaning differs between algorithms, so a top-level value does not reach every job.
    PER_JOB_SETTINGS: ClassVar = ("top_k", "min_common", "max_items")

    algorithm: str
    of: Side
    input: InputConfig
    step_names: tuple[str, ...]
    algorithm_columns: Columns
    inherited_names: tuple[str, ...] = ()
    is_default: bool = False

    @property
    def title(self) -> str:
        return self.name.replace("_", " ").capitalize()

    @property
    def columns(self) -> Columns:
        """The columns as they are stored and shown, named after the input's labels."""
        labels = self.input.options.owner_label, self.input.options.item_label
        return tuple(column.apply_labels(*labels) for column in self.algorithm_columns)

    def inherits_setting(self, option_name: str) -> bool:
        return option_name not in self.PER_JOB_SETTINGS or option_name in self.inherited_names


class GeneralOptions(ClusterOptions, StorageOptions, ScheduleOptions):
    """The settings that belong to no input or job."""

    inbox: str = declare_setting(
        "inbox", parse_location, "The directory, or hdfs:// or s3:// URL, where the inputs arrive."
    )
    jobs: tuple[str, ...] = declare_setting(
        (),
        parse_string_list,
        "The jobs that run. Default: the declared ones, or if there are none, similar_users and "
        "picture_relations.",
    )


class Settings(GeneralOptions):
    """What `config_loader` returns.

    Attributes:
        all_inputs: Every input by name, predefined or declared.
        all_jobs: Every job by name, whether or not `jobs` selects it.
        command_input_options: The top-level input settings, which apply to a command's files.
    """

    all_inputs: Mapping[str, InputConfig]
    all_jobs: Mapping[str, JobConfig]
    command_input_options: InputOptions

    @property
    def on_hadoop(self) -> bool:
        return is_url(self.root)

    @property
    def enabled_jobs(self) -> list[JobConfig]:
        return [self.all_jobs[name] for name in self.jobs]

    def get_job(self, name: str) -> JobConfig:
        return _get_by_name("job", name, self.all_jobs)

    def get_input(self, name: str) -> InputConfig:
        return _get_by_name("input", name, self.all_inputs)

    def list_jobs_on(self, input_name: str) -> list[JobConfig]:
        """Return all jobs on the input `input_name`, enabled or not."""
        return [job for job in self.all_jobs.values() if job.input.name == input_name]

    def with_job(self, job: JobConfig) -> Self:
        """Return a copy in which `job` and its input replace those of the same names."""
        return replace(
            self,
            all_jobs={**self.all_jobs, job.name: job},
            all_inputs={**self.all_inputs, job.input.name: job.input},
        )


def _get_by_name[T](kind: str, name: str, declared: Mapping[str, T]) -> T:
    if name not in declared:
        raise Refusal(f"unknown {kind} {str(name)!r}: expected one of {', '.join(declared)}")
    return declared[name]
