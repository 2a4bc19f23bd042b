"""Looks an id up in the published outputs of a day, and completes partial ids."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Self

from incommon.algorithms.answers.lookup import Lookup
from incommon.algorithms.answers.models import Answer
from incommon.catalog.outputs import NotFoundError, PublishedOutput, open_live_output, open_version
from incommon.catalog.versions import list_live_outputs
from incommon.config.settings import JobConfig, Settings
from incommon.errors import IncommonError, Refusal
from incommon.registry import get_algorithm
from incommon.storage.contract import Storage

MAX_LIMIT = 1000
MAX_COMPLETIONS = 10


@dataclass(frozen=True)
class LookupRequest:
    """An id to describe, or two to compare.

    Attributes:
        day: By default, each job's newest published day.
        job: By default, every job.
        is_item: Ask only for the owners that have the item `id`.
        may_be_item: Ask for those owners in addition, once for each input.
        history_days: How many earlier published days an answer's history covers.
    """

    id: str
    other: str | None = None
    day: date | None = None
    job: str | None = None
    limit: int = 10
    is_item: bool = False
    may_be_item: bool = False
    history_days: int = 0

    def __post_init__(self) -> None:
        for id in (self.id,) if self.other is None else (self.id, self.other):
            if not id or any(char in "\t\r\n\0" or "\ud800" <= char <= "\udfff" for char in id):
                raise Refusal(f"{id!r} is not an id: expected UTF-8 without a tab or line break")
        if self.id == self.other:
            raise Refusal("the two ids are equal: give one id, or two that differ")
        if self.is_item and self.other:
            raise Refusal("the owners of an item are looked up for one id, but two were given")
        if not 1 <= self.limit <= MAX_LIMIT:
            raise Refusal(f"the limit must be from 1 to {MAX_LIMIT:,}, not {self.limit}")
        if self.history_days < 0:
            raise Refusal(f"the history cannot have {self.history_days} days: expected 0 or more")

    def strip_ids(self) -> Self:
        other = self.other and (self.other.strip() or None)
        return replace(self, id=self.id.strip() or self.id, other=other)


@dataclass
class LookupResponse:
    """`unpublished` and `problems` have a message for each job that could not be searched."""

    answers: list[Answer] = field(default_factory=list)
    unpublished: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def make_lookup(output: PublishedOutput) -> Lookup:
    return get_algorithm(output.job).load_lookup()(output)


def answer_request(lookup: Lookup, request: LookupRequest) -> Answer | None:
    """Return None if the output does not have an id of `request`."""
    if request.is_item:
        return lookup.describe_item(request.id)
    if request.other is None:
        return lookup.describe_id(request.id, request.limit)
    return lookup.describe_pair(request.id, request.other)


def search_outputs(
    settings: Settings,
    root: Storage,
    request: LookupRequest,
    format_job: Callable[[JobConfig], str] = str,
) -> LookupResponse:
    """Return an answer from each job that has the ids: several inputs may use the same id.

    Raise NotFoundError if there is none. Messages name a job by `format_job(job)`.
    """
    directories, response = _find_directories(settings, root, request, format_job)
    absences, item_answers = [], dict[str, Answer | None]()
    adds_item = request.may_be_item and not (request.is_item or request.other)
    for job, directory in directories.items():
        try:
            with open_version(root, job, directory) as output:
                lookup, input_name = make_lookup(output), output.job.input.name
                if not (answer := answer_request(lookup, request)):
                    absences.append(_describe_absence(lookup, request))
                elif request.history_days and answer.history is not None:
                    try:
                        history = lookup.find_history(request.id, request.history_days)
                        answer = replace(answer, history=history)
                    except (IncommonError, OSError) as error:  # The answer is still useful.
                        response.problems.append(f"the earlier sizes could not be read: {error}")
                if adds_item and not lookup.is_of_items and not item_answers.get(input_name):
                    item_answers[input_name] = lookup.describe_item(request.id)
        except (IncommonError, OSError) as error:
            response.problems.append(f"{format_job(job)} could not be searched: {error}")
        else:
            response.answers += [answer] if answer else []
    response.answers += filter(None, item_answers.values())
    if response.answers:
        return response
    if request.strip_ids() != request:  # An id may end with a space, so it was first tried as is.
        return search_outputs(settings, root, request.strip_ids(), format_job)
    causes = [*response.problems, *response.unpublished, *dict.fromkeys(absences)]
    raise (IncommonError if response.problems else NotFoundError)("; ".join(causes))


def complete_id(root: Storage, day: date, jobs: Iterable[JobConfig], prefix: str) -> list[str]:
    """Return the first ids with `prefix` that `jobs` can look up. Unreadable jobs are skipped."""
    ids, searched_sides = set[str](), set[tuple[str, str]]()
    for job in jobs:
        # Jobs on one input have the same ids.
        if (job.input.name, "owners") in searched_sides:
            continue
        with suppress(IncommonError, OSError), open_live_output(root, job, day) as output:
            if (job.input.name, "items") not in searched_sides:
                ids.update(output.sets.complete_item(prefix, MAX_COMPLETIONS))
                searched_sides.add((job.input.name, "items"))
            if job.of == "owners" or output.job.input.items_are_owners:
                ids.update(output.sets.complete_owner(prefix, MAX_COMPLETIONS))
                searched_sides.add((job.input.name, "owners"))
    return sorted(ids)[:MAX_COMPLETIONS]


def _find_directories(
    settings: Settings,
    root: Storage,
    request: LookupRequest,
    format_job: Callable[[JobConfig], str],
) -> tuple[dict[JobConfig, str], LookupResponse]:
    """Return the outputs to search, and a response that names the enabled jobs without one."""
    jobs = [settings.get_job(request.job)] if request.job else list(settings.all_jobs.values())
    directories, published_days, response = {}, list[date](), LookupResponse()
    for job in jobs:
        try:
            published = list_live_outputs(root, job.name)
        except PermissionError as error:
            response.problems.append(f"{format_job(job)} could not be searched: {error}")
            continue
        published_days += published
        if (day := request.day or max(published, default=None)) in published:
            directories[job] = published[day]
        elif job.name in settings.jobs:
            suffix = f" for {day}" if day else ""
            response.unpublished.append(f"{format_job(job)} is not published{suffix}")
    if directories or response.problems:
        return directories, response
    subject = f"no {format_job(jobs[0])} output" if request.job else "nothing"
    if published_days:
        raise NotFoundError(
            f"{subject} is published for {request.day}; the newest day is {max(published_days)}"
        )
    raise NotFoundError(f"{subject} is published in {root.get_url('')}")


def _describe_absence(lookup: Lookup, request: LookupRequest) -> str:
    """Name the id that the output lacks, and the filters that may have removed it."""
    output, is_item = lookup.output, request.is_item or lookup.is_of_items
    id = request.other if request.other and lookup.read_set(request.id) is not None else request.id
    # Any filter may remove an item, but only `ignore_owners` leaves no trace of an owner.
    causes = lookup.describe_drops() if is_item else []
    if lookup.settings.get("ignore_owners") and (not is_item or output.job.input.items_are_owners):
        causes.append("ignore_owners may name it")
    label = lookup.item_label if is_item else lookup.owner_label
    absence = f"no {label} {id!r} on {output.manifest.day}"
    return f"{absence} ({', '.join(causes)})" if causes else absence
