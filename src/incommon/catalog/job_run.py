"""The context that every task of a job's run receives."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date

from incommon.catalog.keyed_ids import ErasedIds
from incommon.catalog.manifest import FORMAT_VERSION, Manifest
from incommon.catalog.paths import OUTPUT_DIRECTORY, REFUSAL_FILE, get_work_directory
from incommon.config.settings import JobConfig, Settings
from incommon.errors import Refusal
from incommon.storage.contract import Storage


@dataclass(frozen=True)
class JobRun:
    """One run of one job for one day.

    Attributes:
        storage: The root.
        run_id: Airflow's run id, so that a retry uses the same directories.
        configured_settings: `settings` without the run's options and params, if it has any.
        stale_version: For a rebuild, the id of the live version that it replaces.
    """

    settings: Settings
    storage: Storage
    job_name: str
    day: date
    run_id: str
    configured_settings: Settings | None = None
    stale_version: str | None = None

    @property
    def job(self) -> JobConfig:
        return self.settings.all_jobs[self.job_name]

    @property
    def is_rebuild(self) -> bool:
        return self.stale_version is not None

    def is_explicit_run_of(self, day: date) -> bool:
        return day == self.day and not self.is_rebuild

    def accepts_drop_on(self, day: date) -> bool:
        return self.is_explicit_run_of(day) and self.job.input.options.accept_drop

    @property
    def key(self) -> str:
        """The run's name in paths and YARN tags, which allow fewer characters than `run_id`."""
        return f"{self.day:%Y%m%d}-{hashlib.sha256(self.run_id.encode()).hexdigest()[:12]}"

    @property
    def work_directory(self) -> str:
        """Contains `output_directory`, and the intermediate files that are not published."""
        return f"{get_work_directory(self.job_name)}/{self.key}"

    @property
    def output_directory(self) -> str:
        """The directory that publishing renames: the parts, `_sets` and the manifest."""
        return f"{self.work_directory}/{OUTPUT_DIRECTORY}"

    def load_staged_manifest(self) -> Manifest:
        """Also verify the options against staging's, because each task loads the settings again."""
        try:
            manifest = Manifest.load(self.storage, self.output_directory)
        except FileNotFoundError:
            if self.storage.stat(refusal_path := f"{self.work_directory}/{REFUSAL_FILE}"):
                raise Refusal(self.storage.read(refusal_path).decode()) from None
            raise Refusal("this run's staged input is gone: clear the task stage") from None
        if manifest.format_version < FORMAT_VERSION:
            raise Refusal("an earlier release staged this run: clear the task stage")
        self.validate_no_erasure_since(manifest)
        staged_options = self.job.options.from_mapping(manifest.settings).to_json()
        for name, value in self.job.options.to_json().items():
            if value not in (staged_options[name], "auto"):  # The plan has resolved "auto".
                raise Refusal(f"{name} has changed since staging: clear the task stage")
        return manifest

    def validate_no_erasure_since(self, manifest: Manifest) -> None:
        """Refuse a run that was staged before an erasure, and delete its files with the ids."""
        if manifest.erased_count != ErasedIds(self.storage, self.job.input.name).get_count():
            self.storage.delete(self.work_directory)
            raise Refusal("ids were erased after this run staged its input: clear the task stage")

    @contextmanager
    def record_step(self, name: str) -> Iterator[Manifest]:
        """Yield the manifest. If the block succeeds, save it with the duration of step `name`."""
        manifest = Manifest.load(self.storage, self.output_directory)
        started_at = time.monotonic()
        yield manifest
        manifest.timings[name] = round(time.monotonic() - started_at, 3)
        manifest.save(self.storage, self.output_directory)
