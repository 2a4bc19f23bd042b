"""A pipeline: one DAG with its settings file, and a root that no other may write to."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from incommon.catalog.identity import (
    DEFAULT_DAG_ID,
    PipelineIdentity,
    claim_root,
    validate_root_dag_id,
)
from incommon.config.settings import JobConfig, Settings
from incommon.config_loader import config_file, load_settings
from incommon.storage.connect import open_inbox, open_storage
from incommon.storage.contract import ReadOnlyStorage, Storage

TAG = "incommon"
# In a DAG's `default_args`, which only its author can set, and which the REST API shows.
CONFIG_KEY = "incommon_config"
# The embedded Airflow's home, next to the settings file, and a directory in it.
HOME_DIRECTORY, OPTIONS_DIRECTORY = ".incommon", "runs"


@dataclass(frozen=True)
class Pipeline:
    """Without `config`, the settings are those that the `incommon` command would read."""

    dag_id: str = DEFAULT_DAG_ID
    config: Path | None = None

    @classmethod
    def from_dag(cls, dag_id: str, default_args: Mapping[str, Any]) -> Self:
        config = default_args.get(CONFIG_KEY)
        return cls(dag_id, Path(config) if config else None)

    @property
    def default_args(self) -> dict[str, str]:
        return {CONFIG_KEY: str(self.config or "")}

    def load_settings(self, options: Mapping[str, Any] | None = None) -> Settings:
        return load_settings(options, self.config)

    def open_root(self, settings: Settings) -> Storage:
        root = connect_storage(settings.root, settings)
        validate_root_dag_id(root, self._get_identity(settings))
        return root

    def claim_root(self, settings: Settings, is_from_command: bool) -> Storage:
        root = connect_storage(settings.root, settings)
        claim_root(root, settings, self._get_identity(settings), is_from_command)
        return root

    def _get_identity(self, settings: Settings) -> PipelineIdentity:
        return PipelineIdentity.from_settings(self.dag_id, self.config or config_file(), settings)


def list_dag_jobs(settings: Settings) -> list[JobConfig]:
    """Return the enabled jobs and the default ones, which a run's params can then enable."""
    return [
        job for job in settings.all_jobs.values() if job.is_default or job.name in settings.jobs
    ]


def get_options_file(config: Path, run_id: str) -> Path:
    """Return the file with the options of an `incommon run`, which locks it while it runs."""
    return config.parent / HOME_DIRECTORY / OPTIONS_DIRECTORY / f"{run_id.replace('/', '_')}.json"


def connect_storage(location: str, settings: Settings) -> Storage:
    from incommon_airflow.connections import create_hdfs_client  # The commands never load Airflow.

    return open_storage(location, settings, lambda: create_hdfs_client(settings))


def connect_inbox(settings: Settings) -> ReadOnlyStorage:
    from incommon_airflow.connections import create_hdfs_client, get_s3_options

    return open_inbox(
        settings.inbox,
        settings,
        lambda: create_hdfs_client(settings),
        lambda: get_s3_options(settings),
    )
