"""Parses one day's files from the inbox, with the run's engine."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from incommon.catalog.input_profile import InputProfile
from incommon.catalog.job_run import JobRun
from incommon.catalog.keyed_ids import ErasedIds
from incommon.catalog.manifest import InputFile, SnapshotReference
from incommon.catalog.snapshots import SnapshotPointer
from incommon.config.option_style import use_option_style
from incommon.config.settings import InputConfig, JobConfig, Settings
from incommon.engines.base import Engine, StagingResult
from incommon.engines.planner import abbreviate_list
from incommon.engines.sinks import PartitionSink
from incommon.engines.sources import InboxFiles
from incommon.errors import Refusal
from incommon.formats.parsers.results import REDACTED
from incommon.storage.contract import ReadOnlyStorage

log = logging.getLogger(__name__)


class NoRowsError(Refusal):
    """`where` and `date_column` select no row of the files."""


@dataclass(frozen=True)
class InputMetadata:
    """The origin of staged sets. The fields from `missing_days` on are set only for a window.

    `profile` and `read_options` are those of the run's own day. Publishing moves the `pointers`.
    """

    urls: list[str]
    inputs: list[InputFile]
    counters: dict[str, int]
    bad_lines: bytes = b""
    missing_days: list[str] = field(default_factory=list)
    omitted_ids: set[str] = field(default_factory=set)
    profile: InputProfile | None = None
    read_options: dict[str, Any] | None = None
    snapshots: list[SnapshotReference] = field(default_factory=list)
    pointers: list[SnapshotPointer] = field(default_factory=list)


def parse_input(
    run: JobRun,
    engine: Engine,
    inbox: ReadOnlyStorage,
    paths: list[str],
    day: date,
    sinks: Sequence[PartitionSink],
) -> tuple[InputMetadata, StagingResult]:
    """Stage the rows of `day` in `paths`. Raises NoRowsError if the filters select none."""
    input_config, file_infos = run.job.input, {path: inbox.stat(path) for path in sorted(paths)}
    options = input_config.read_options.select_day(day, run.settings.timezone)
    source = InboxFiles(
        inbox, file_infos, options, should_redact_lines(run), input_config.flat_names
    )
    urls = list(map(inbox.get_url, file_infos))
    with use_option_style(input_config.option_style):
        result = engine.stage_input(source, sinks)
        report = result.read_report
        assert report, "the source is parsed"
        try:
            report.validate_not_all_skipped(urls)
        except Refusal as refusal:
            if report.filtered_values and not report.bad_lines:
                raise NoRowsError(str(refusal)) from None
            raise
    if not report.counters["lines"]:
        raise Refusal(f"{abbreviate_list(urls)}: the log is empty")
    if bad_lines := report.bad_lines:
        log.warning("Skipped %d bad lines, the first: %s", len(bad_lines), bad_lines[0])
    for line in report.format_summary(result.statistics[sinks[0].directory].counters["log_owners"]):
        log.info("%s", line)
    counters = dict(report.counters)
    return InputMetadata(urls, result.input_files, counters, report.format_bad_lines()), result


def should_redact_lines(run: JobRun) -> bool:
    """Return whether a line that cannot be parsed may contain an ignored or an erased id."""
    jobs = {run.job, *get_jobs_on_input(run.settings, run.job.input)}
    has_ignore_list = any(job.options.ignore_owners for job in jobs)
    return has_ignore_list or ErasedIds(run.storage, run.job.input.name).get_count() > 0


def redact_bad_lines(report: bytes) -> bytes:
    """Keep the file, line number and cause of each entry of `_bad_lines.txt`."""
    entries = (entry.split(b"\t", 3)[:3] for entry in report.split(b"\n")[:-1])
    return b"".join(b"\t".join([*fields, REDACTED.encode()]) + b"\n" for fields in entries)


def get_jobs_on_input(settings: Settings, input_config: InputConfig) -> list[JobConfig]:
    return [job for job in settings.enabled_jobs if job.input == input_config]
