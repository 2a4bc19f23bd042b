"""`_manifest.json`: an output's inputs, settings, counters and check results."""

from typing import Any, Literal, Self

from msgspec import Struct, field

from incommon.catalog.input_profile import InputProfile
from incommon.catalog.paths import MANIFEST_FILE
from incommon.config.jobs import ID_LIST_SETTINGS, JobOptions
from incommon.config.reading import ReadOptions
from incommon.config.settings import JobConfig
from incommon.errors import Refusal
from incommon.records import Record, decode_record, encode_record
from incommon.storage.contract import Storage

FORMAT_VERSION = 3
# A limit either refuses a job or leaves its rows unchanged.
LIMIT_SETTINGS = {"max_rows", "max_comparisons", "max_bad_lines"}
# They are compared too, because a later release may parse the same bytes differently.
SIZE_COUNTERS = ("owners", "links", "rows")
RENAMING_ADVICE = "Give the job another name, or delete that directory"


class InputFile(Record, frozen=True):
    """A staged file. `sha256` covers its bytes in the inbox, before decompression.

    If mappers read it in `splits` splits, `sha256` is the checksum of the splits' checksums.
    """

    name: str
    size: int
    sha256: str
    splits: int = 0


class CheckResult(Record, frozen=True):
    """`failed` prevents publishing. `flagged` is only a warning."""

    name: str
    status: Literal["passed", "flagged", "failed"]
    detail: str


class Publication(Record, frozen=True):
    """When an output was published, and by which pass of which run."""

    timestamp: float = field(name="at")
    run_pass: str = field(name="by")


class SnapshotReference(Record, frozen=True):
    """The snapshot `id` of `day`, from which an output was built.

    The output is up to date while `current_id` is that day's current snapshot. The two ids differ
    only if the run parsed the same files with other than the configured settings.
    """

    day: str
    id: str
    current_id: str
    owner_count: int = field(name="owners")


class StoredDeclaration(Record, frozen=True):
    """The job's declaration, so that a stored day opens without its configuration."""

    algorithm: str
    of: str
    input: str
    owner_label: str
    item_label: str

    @classmethod
    def from_job(cls, job: JobConfig) -> Self:
        options = job.input.options
        return cls(job.algorithm, job.of, job.input.name, options.owner_label, options.item_label)

    def validate_algorithm(self, job: JobConfig, root: Storage) -> None:
        """Refuse `job` if another algorithm has stored results under its name."""
        if (self.algorithm, self.of) != (job.algorithm, job.of):
            raise Refusal(
                f"job.{job} is {job.algorithm} of {job.of}, but {root.get_url(job.name)} holds "
                f"results of {self.algorithm} of {self.of}. {RENAMING_ADVICE}"
            )


class _FormatHeader(Record, frozen=True, forbid_unknown_fields=False):
    format_version: int


class Manifest(Struct, forbid_unknown_fields=True):
    """Staging creates it, and each later step adds to it. Times are seconds since the epoch.

    Attributes:
        window: The days that were read, if `window_days` is over 1.
        change: The publication that last changed the rows.
        publication: The publication of this version, which may have changed nothing.
        kept_until: Defers the deletion of a day that was past `keep_days` when it was published.
        profile: The profile of the input of `day` alone.
        overrides: The settings of this run that differ from the configured ones.
        erased_count: The number of ids that had been erased from the input when it was staged.
        rebuild_of: For a rebuild of a stale output, the `staged_at` of the last explicit run.
        declaration: None in formats 1 and 2, which have only the predefined jobs.
    """

    job: str
    day: str
    run_id: str
    engine: Literal["local", "hadoop"]
    staged_at: float
    settings: dict[str, Any]
    inputs: list[InputFile]
    counters: dict[str, int] = field(default_factory=dict)
    timings: dict[str, float] = field(default_factory=dict)
    similarity_histogram: list[int] = field(default_factory=list)
    applications: dict[str, str] = field(default_factory=dict)
    checks: list[CheckResult] = field(default_factory=list)
    recall: dict[str, int] | None = None
    window: list[str] = field(default_factory=list)
    missing_days: list[str] = field(default_factory=list)
    accepted_drop: bool = False
    change: Publication | None = None
    publication: Publication | None = None
    kept_until: float | None = None
    output_format: str = "tsv"
    snapshots: list[SnapshotReference] = field(default_factory=list)
    profile: InputProfile | None = None
    overrides: dict[str, Any] = field(default_factory=dict)
    erased_count: int = 0
    rebuild_of: float | None = None
    declaration: StoredDeclaration | None = None
    format_version: int = FORMAT_VERSION

    @property
    def requested_at(self) -> float:
        """The sort key of a day's runs. A rebuild has that of the explicit run that it repeats."""
        return self.rebuild_of or self.staged_at

    @property
    def last_change(self) -> Publication:
        """Format 1 does not record `change`, so there each run counts as one."""
        return self.change or Publication(self.staged_at, self.run_id)

    @property
    def last_publication(self) -> Publication:
        """Formats 1 and 2 lack `publication`. There a rerun keeps an earlier run's `change`."""
        if self.publication:
            return self.publication
        is_own_change = self.last_change.run_pass.startswith(self.run_id)
        return self.last_change if is_own_change else Publication(self.staged_at, self.run_id)

    @property
    def failure_report(self) -> str:
        """One line for each failed check, each preceded by a line break."""
        failed = (check for check in self.checks if check.status == "failed")
        return "".join(f"\n  {check.name}: {check.detail}" for check in failed)

    def save(self, storage: Storage, directory: str) -> None:
        content = encode_record(self, indent=2, ensure_ascii=False)
        storage.write(f"{directory}/{MANIFEST_FILE}", [content, b"\n"])

    @classmethod
    def load(cls, storage: Storage, directory: str) -> Self:
        path = f"{directory}/{MANIFEST_FILE}"
        content, url = storage.read(path), storage.get_url(path)
        if decode_record(_FormatHeader, content, url).format_version > FORMAT_VERSION:
            raise Refusal(f"{url} was written by a later release: upgrade")
        return decode_record(cls, content, url)


def try_load_manifest(storage: Storage, directory: str) -> Manifest | None:
    """Return None for a missing, corrupt or foreign manifest. A run may replace such an output."""
    try:
        return Manifest.load(storage, directory)
    except FileNotFoundError, NotADirectoryError, Refusal:
        return None


def has_same_result(job: JobConfig, left: Manifest | None, right: Manifest | None) -> bool:
    """Compare two outputs of `job`. Rows depend only on the input's content and the settings."""

    def compute_fingerprint(manifest: Manifest) -> object:
        checksums = {file.sha256 for file in manifest.inputs}
        sizes = [manifest.counters.get(name) for name in SIZE_COUNTERS]
        return checksums, get_effective_settings(job, manifest), sizes, manifest.output_format

    return bool(left and right and compute_fingerprint(left) == compute_fingerprint(right))


def list_ineffective_settings(options: JobOptions) -> set[str]:
    """Return the names of the settings that cannot change the rows, given `options`."""
    return LIMIT_SETTINGS | set(filter(options.find_disabling_setting, options.get_field_names()))


def get_effective_settings(job: JobConfig, manifest: Manifest) -> dict[str, Any]:
    """Return the settings that determined the rows, less defaults, which old manifests lack."""
    defaults = type(job.options)().to_json() | ReadOptions().to_json() | {"window_days": 1}
    # The path of an id list does not matter, because its checksum is recorded too.
    excluded = {
        *ID_LIST_SETTINGS,
        *list_ineffective_settings(job.options.from_mapping(manifest.settings)),
    }
    return {
        name: value
        for name, value in manifest.settings.items()
        if value != defaults.get(name) and name not in excluded
    }
