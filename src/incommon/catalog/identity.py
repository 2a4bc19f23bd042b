"""The pipeline that owns a root: the first that used it, until another one takes it over.

A pipeline is identified by its DAG id, and by its settings file or its inbox. Either of these two
may change alone, whereas the same DAG in another Airflow installation differs in both.
"""

import hashlib
import os
from pathlib import Path
from typing import Self

from incommon.catalog.lock import create_directory_once
from incommon.catalog.paths import IDENTITY_DIRECTORY, IDENTITY_FILE, get_published_directory
from incommon.catalog.versions import list_job_directories
from incommon.config.option_style import format_options
from incommon.config.options import is_url
from incommon.config.settings import Settings
from incommon.errors import Refusal
from incommon.records import Record, encode_record, try_read_record
from incommon.storage.contract import Storage

DEFAULT_DAG_ID = "incommon_daily"
IDENTITY_PATH = f"{IDENTITY_DIRECTORY}/{IDENTITY_FILE}"


class PipelineIdentity(Record, frozen=True):
    """`config_from_root` is the settings file's relative path, which survives moving both."""

    dag_id: str
    config: str
    config_from_root: str
    inbox: str

    @classmethod
    def from_settings(cls, dag_id: str, config: Path, settings: Settings) -> Self:
        relative_path = config if is_url(settings.root) else os.path.relpath(config, settings.root)
        return cls(dag_id, str(config), str(relative_path), settings.inbox)

    def serialize(self) -> bytes:
        return encode_record(self, indent=2) + b"\n"

    @property
    def takeover_code(self) -> str:
        """The value of `take_over` that replaces this owner. It is void once the owner changes."""
        return f"{self.dag_id}-{hashlib.sha256(self.serialize()).hexdigest()[:6]}"

    def has_same_config(self, other: Self) -> bool:
        return self.config == other.config or self.config_from_root == other.config_from_root

    def is_same_pipeline(self, other: Self) -> bool:
        has_same_input = self.has_same_config(other) or self.inbox == other.inbox
        return self.dag_id == other.dag_id and has_same_input


def claim_root(
    root: Storage, settings: Settings, claimant: PipelineIdentity, is_manual_run: bool = False
) -> None:
    """Refuse another pipeline's root. A manual run counts as the DAG of its settings file."""
    if not (owner := _load_owner(root)):
        owner = _infer_owner(root, claimant)
        if owner == claimant or settings.take_over == owner.takeover_code:
            create_directory_once(root, IDENTITY_DIRECTORY, {IDENTITY_FILE: claimant.serialize()})
            if not (owner := _load_owner(root)):  # A concurrent claimant may have been first.
                raise Refusal(f"{root.get_url(IDENTITY_PATH)} is missing. Delete its directory")
    if owner.is_same_pipeline(claimant) or (is_manual_run and owner.has_same_config(claimant)):
        return
    if settings.take_over != owner.takeover_code:
        details = f", with the settings {owner.config} and the inbox {owner.inbox}"
        raise Refusal(
            f"{root.get_url('')} belongs to the DAG {owner.dag_id}{owner.config and details}. "
            "Give this pipeline a root of its own or, if it replaces that one, set "
            f"{format_options(take_over=owner.takeover_code)}"
        )
    root.write(IDENTITY_PATH, [claimant.serialize()])


def validate_root_dag_id(root: Storage, reader: PipelineIdentity) -> None:
    """Permission to read one DAG must not give access to another DAG's results."""
    if (_load_owner(root) or _infer_owner(root, reader)).dag_id != reader.dag_id:
        raise Refusal(f"{root.get_url('')} belongs to another pipeline")


def get_dag_id(root: Storage) -> str:
    owner = _load_owner(root)
    return owner.dag_id if owner else DEFAULT_DAG_ID


def _load_owner(root: Storage) -> PipelineIdentity | None:
    return try_read_record(PipelineIdentity, root, IDENTITY_PATH, "Delete its directory")


def _infer_owner(root: Storage, claimant: PipelineIdentity) -> PipelineIdentity:
    """Without a record, results belong to the default DAG, and an empty root to `claimant`."""
    if claimant.dag_id == DEFAULT_DAG_ID:
        return claimant
    has_results = any(root.stat(get_published_directory(job)) for job in list_job_directories(root))
    return PipelineIdentity(DEFAULT_DAG_ID, "", "", "") if has_results else claimant
