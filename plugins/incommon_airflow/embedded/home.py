"""The embedded Airflow's home directory, and the environment in which its commands run."""

import base64
import importlib.metadata
import importlib.resources
import json
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from incommon.config.settings import Settings
from incommon.config_loader import CONFIG_VARIABLE, ENV_PREFIX, config_file
from incommon.local_files import lock_file, open_atomic_writer
from incommon_airflow.pipelines import HOME_DIRECTORY, OPTIONS_DIRECTORY, list_dag_jobs

LOOPBACK = "127.0.0.1"
USER = "admin"

CONFIGURATION = """\
# The embedded Airflow's configuration. It is written once, so your changes stay.
[core]
fernet_key = {fernet_key}
dags_are_paused_at_creation = False

[database]
# Without the timeout, a burst of triggers stops the scheduler with "database is locked".
sql_alchemy_conn = sqlite:///$AIRFLOW_HOME/airflow.db?timeout=60

[api]
secret_key = {secret_key}

[api_auth]
jwt_secret = {jwt_secret}
"""
SAVEPOINTS_MODULE = "incommon_airflow.embedded.sqlite_savepoints"
SAVEPOINTS_MODULE_0_1 = "incommon_airflow.sqlite_savepoints"


def get_airflow_version() -> str:
    return importlib.metadata.version("apache-airflow")


@dataclass(frozen=True)
class AirflowHome:
    """`.incommon/` next to the settings file `config`, which need not exist."""

    config: Path
    dag_directory: Path = Path(str(importlib.resources.files("incommon_airflow.dags")))

    @classmethod
    def from_environment(cls) -> Self:
        return cls(config_file())

    @property
    def directory(self) -> Path:
        return self.config.parent / HOME_DIRECTORY

    @property
    def log_directory(self) -> Path:
        return self.directory / "logs"

    @property
    def password_file(self) -> Path:
        return self.directory / "passwords.json"

    @property
    def password(self) -> str:
        return str(json.loads(self.password_file.read_text())[USER])

    @property
    def version_file(self) -> Path:
        """Contains the Airflow version for which the database was last migrated."""
        return self.directory / "airflow-version"

    @property
    def is_migrated(self) -> bool:
        return self.version_file.exists() and self.version_file.read_text() == get_airflow_version()

    def create(self) -> None:
        """Create the missing directories and files, accessible only to the current user."""
        for name in ("", self.log_directory.name, OPTIONS_DIRECTORY, "config"):
            (self.directory / name).mkdir(mode=0o700, exist_ok=True)
        local_settings = self.directory / "config" / "airflow_local_settings.py"
        contents = {
            self.directory / "airflow.cfg": CONFIGURATION.format(
                fernet_key=base64.urlsafe_b64encode(secrets.token_bytes(32)).decode(),
                secret_key=secrets.token_hex(32),
                jwt_secret=secrets.token_hex(64),
            ),
            self.password_file: json.dumps({USER: secrets.token_hex(12)}) + "\n",
            self.directory / "airflow.db": "",
            local_settings: f"import {SAVEPOINTS_MODULE}\n",
            self.directory / ".gitignore": "*\n",
        }
        with lock_file(self.directory / "create.lock"):
            for path, content in contents.items():
                if not path.exists():
                    _write_private_file(path, content)
            # Update the import that release 0.1 wrote, and keep the lines that the user added.
            if SAVEPOINTS_MODULE_0_1 in (code := local_settings.read_text("utf-8")):
                code = code.replace(SAVEPOINTS_MODULE_0_1, SAVEPOINTS_MODULE)
                _write_private_file(local_settings, code)

    def build_environment(
        self, settings: Settings, options: Mapping[str, Any] | None = None
    ) -> dict[str, str]:
        """Extend this process's environment, without the variables that configure another Airflow.

        Those could make this one migrate the other's database, or disable its own login.
        `options` are settings, as JSON, to add as variables.
        """
        prefixes = ("AIRFLOW__", "AIRFLOW_CONFIG", CONFIG_VARIABLE)
        variables = {name: os.environ[name] for name in os.environ if not name.startswith(prefixes)}
        if self.config.exists():
            variables[CONFIG_VARIABLE] = str(self.config)
        for name, value in (options or {}).items():
            text = ",".join(value) if isinstance(value, list) else str(value)
            variables[ENV_PREFIX + name.upper()] = text
        no_proxy = variables.get("no_proxy") or variables.get("NO_PROXY")
        job_count = len(list_dag_jobs(settings))
        return variables | {
            "no_proxy": f"{no_proxy},{LOOPBACK}" if no_proxy else LOOPBACK,
            "AIRFLOW_HOME": str(self.directory),
            "AIRFLOW__API__HOST": LOOPBACK,
            "AIRFLOW__API__PORT": str(settings.port),
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.dag_directory),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(self.password_file),
            # So that the dates given to `backfill create` mean days in the pipeline's time zone.
            "AIRFLOW__CORE__DEFAULT_TIMEZONE": settings.timezone,
            # One task for each job of each day. This also limits backfills.
            "AIRFLOW__CORE__PARALLELISM": str(job_count * settings.max_parallel_days),
        }


def get_ui_url(settings: Settings) -> str:
    return f"http://{LOOPBACK}:{settings.port}"


def _write_private_file(path: Path, content: str) -> None:
    with open_atomic_writer(path, 0o600) as file:
        file.write(content.encode())
