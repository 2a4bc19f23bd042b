"""The page's routes. All require a login, and the data routes the permission to read the DAG."""

from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import date
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse

from incommon.algorithms.answers.lookup import Lookup
from incommon.catalog.outputs import NotFoundError, open_live_output
from incommon.config.settings import JobConfig, Settings
from incommon.errors import IncommonError, Refusal
from incommon.lookup import exports, search
from incommon.lookup.diff import find_directories, open_comparison
from incommon.lookup.exports import Table
from incommon.lookup.history import History
from incommon.lookup.search import LookupRequest
from incommon.registry import get_algorithm
from incommon.storage.contract import Storage
from incommon.stored_jobs import add_stored_jobs
from incommon_airflow.page.comparisons import ComparisonCache
from incommon_airflow.page.downloads import FileFormat, stream_tables
from incommon_airflow.page.overview import make_overview

STATIC = Path(__file__).with_name("static")
# A route serves these from a fixed list, because a static mount would not require a login.
FILES = {str(file.relative_to(STATIC)): file for file in STATIC.rglob("*") if file.is_file()}
HISTORY_DAYS = 13  # with the selected day, two weeks
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",  # An owner's items may be personal data.
}

static_router, data_router = APIRouter(), APIRouter(prefix="/api/{dag_id}")
history, comparisons = History(), ComparisonCache()


class OpenPipeline(NamedTuple):
    """A pipeline that the caller may read."""

    settings: Settings
    root: Storage


def build_app(
    require_login: Callable[..., Any],
    list_dag_ids: Callable[..., Any],
    open_pipeline: Callable[..., OpenPipeline],
) -> FastAPI:
    """The parameters are FastAPI dependencies, which raise for a caller without permission."""

    def store_pipeline(
        request: Request, pipeline: Annotated[OpenPipeline, Depends(open_pipeline)]
    ) -> None:
        request.state.pipeline = OpenPipeline(add_stored_jobs(*pipeline), pipeline.root)

    app = FastAPI(openapi_url=None, dependencies=[Depends(require_login)])
    app.get("/api/pipelines")(list_dag_ids)
    app.include_router(static_router)
    app.include_router(data_router, dependencies=[Depends(store_pipeline)])
    app.middleware("http")(_add_headers)
    for error_type in (IncommonError, OSError):
        app.add_exception_handler(error_type, _make_error_response)
    return app


async def _add_headers(
    request: Request, call_route: Callable[[Request], Awaitable[Response]]
) -> Response:
    response = await call_route(request)
    response.headers.update(HEADERS)
    return response


def _make_error_response(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, NotFoundError) else 503)


def _get_pipeline(request: Request) -> OpenPipeline:
    pipeline: OpenPipeline = request.state.pipeline
    return pipeline


Pipeline = Annotated[OpenPipeline, Depends(_get_pipeline)]


def _get_job(pipeline: Pipeline, job: str) -> JobConfig:
    try:
        return pipeline.settings.get_job(job)
    except Refusal as error:
        raise HTTPException(422, str(error)) from None


def _get_optional_job(pipeline: Pipeline, job: str | None = None) -> JobConfig | None:
    return None if job is None else _get_job(pipeline, job)


RequiredJob = Annotated[JobConfig, Depends(_get_job)]
OptionalJob = Annotated[JobConfig | None, Depends(_get_optional_job)]


def _parse_request(
    id: str,
    day: date,
    job: OptionalJob,
    other: str | None = None,
    limit: int = LookupRequest.limit,
    item: bool = False,
) -> LookupRequest:
    try:
        return LookupRequest(
            id, other, day, job.name if job else None, limit, item, may_be_item=True
        )
    except Refusal as error:
        raise HTTPException(400, str(error)) from None


ParsedRequest = Annotated[LookupRequest, Depends(_parse_request)]


@contextmanager
def _open_lookup(pipeline: OpenPipeline, job: JobConfig, day: date | None) -> Iterator[Lookup]:
    with open_live_output(pipeline.root, job, day, job.title) as output:
        yield search.make_lookup(output)


@static_router.get("/")
def get_index() -> Response:
    return FileResponse(FILES["index.html"])


@static_router.get("/static/{name:path}")
def get_static_file(name: str) -> Response:
    if name not in FILES:
        raise HTTPException(404)
    return FileResponse(FILES[name])


@data_router.get("/overview")
def get_overview(
    pipeline: Pipeline, days: Annotated[int, Query(ge=1)] = 31, day: date | None = None
) -> Response:
    return JSONResponse(make_overview(*pipeline, history.load_days(*pipeline, days, day), day))


@data_router.get("/ids")
def complete_id(
    pipeline: Pipeline, day: date, prefix: Annotated[str, Query(min_length=1)], job: OptionalJob
) -> list[str]:
    jobs = [job] if job else pipeline.settings.all_jobs.values()
    return search.complete_id(pipeline.root, day, jobs, prefix)


@data_router.get("/answers")
def get_answers(pipeline: Pipeline, request: ParsedRequest) -> Response:
    response = search.search_outputs(*pipeline, request, lambda job: job.title)
    # The page renders the lists and entries, which `json_fields` would only repeat.
    answers = [replace(answer, json_fields={}) for answer in response.answers]
    return JSONResponse(asdict(replace(response, answers=answers)))


@data_router.get("/graph")
def get_graph(pipeline: Pipeline, job: RequiredJob, request: ParsedRequest) -> Response:
    with _open_lookup(pipeline, job, request.day) as lookup:
        if not (graph := lookup.make_graph(request.id)):
            raise NotFoundError(f"{request.id!r} has no neighbours")
    return JSONResponse(asdict(graph))


@data_router.get("/history")
def get_history(pipeline: Pipeline, job: RequiredJob, request: ParsedRequest) -> Response:
    with _open_lookup(pipeline, job, request.day) as lookup:
        return JSONResponse(list(map(asdict, lookup.find_history(request.id, HISTORY_DAYS))))


@data_router.get("/comparison")
def get_comparison(pipeline: Pipeline, day: date, job: RequiredJob) -> Response:
    return JSONResponse(comparisons.compare_with_previous_day(pipeline.root, job, day))


@data_router.get("/answers.{file_format}")
def download_answer(
    pipeline: Pipeline, job: RequiredJob, request: ParsedRequest, file_format: FileFormat
) -> Response:
    def export_tables() -> Generator[Table]:
        with _open_lookup(pipeline, job, request.day) as lookup:
            limit = search.MAX_LIMIT if file_format == "xlsx" else 1
            if not (answer := search.answer_request(lookup, replace(request, limit=limit))):
                raise NotFoundError(f"{job.title} has no answer for {request.id!r}")
            heading = f"{job.title}, {answer.day}, {request.id}: {answer.summary}"
            notes = [heading, *(f"On this day, {phrase}." for phrase in answer.filters)]
            yield replace(exports.export_rows(lookup, request), notes=notes)
            if file_format == "xlsx":
                yield from exports.export_explanations(answer)

    return stream_tables(f"answer-{request.day}", file_format, export_tables())


@data_router.get("/highlights.{file_format}")
def download_highlights(
    pipeline: Pipeline, day: date, job: RequiredJob, file_format: FileFormat
) -> Response:
    def export_tables() -> Generator[Table]:
        with _open_lookup(pipeline, job, day) as lookup:
            yield exports.export_highlights(lookup)

    return stream_tables(f"{job}-{day}", file_format, export_tables())


@data_router.get("/changes.{file_format}")
def download_changes(
    pipeline: Pipeline, day: date, job: RequiredJob, file_format: FileFormat, events: bool = False
) -> Response:
    """Compare `day` with the published day before it: by row, or with `events` by group."""
    if events and not get_algorithm(job).summary:
        raise HTTPException(400, f"{job.title} has no groups")
    export = exports.export_group_events if events else exports.export_changed_rows

    def export_tables() -> Generator[Table]:
        directories = find_directories(pipeline.root, job, day, job_name=job.title)
        with open_comparison(pipeline.root, job, *directories) as comparison:
            yield export(comparison)

    name = f"{job}-{'events' if events else 'changes'}-{day}"
    return stream_tables(name, file_format, export_tables())


@data_router.get("/skipped.{file_format}")
def download_skipped_lines(
    pipeline: Pipeline, day: date, job: RequiredJob, file_format: FileFormat
) -> Response:
    def export_tables() -> Generator[Table]:
        states = dict(history.load_days(*pipeline, 1, required_day=day).days)
        if day not in states or not (run := states[day][job.name].newest):
            raise NotFoundError(f"{job.title} has no run for {day}")
        yield exports.export_skipped_lines(pipeline.root, run.directory)

    return stream_tables(f"skipped-lines-{day}", file_format, export_tables())
