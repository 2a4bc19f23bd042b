"""The page as Airflow serves it: with Airflow's logins, pipelines and connections.

The API server reads no DAG file, so it finds the pipelines through its own REST API. It sends the
caller's credentials, so that Airflow decides which DAGs that user may read.
"""

from typing import Annotated, Any
from urllib.parse import quote

import httpx
from airflow.api_fastapi.core_api.security import get_user
from fastapi import Depends, HTTPException, Request

from incommon.catalog.identity import DEFAULT_DAG_ID
from incommon_airflow.page.routes import OpenPipeline, build_app
from incommon_airflow.pipelines import CONFIG_KEY, TAG, Pipeline

# The key under which the plugin stores Airflow's own ASGI app in a request's scope.
AIRFLOW_APP = "incommon.airflow"


async def list_readable_dag_ids(request: Request) -> list[str]:
    """Return the pipelines' DAG ids, the default first. Raise 403 if no DAG may be read."""
    dag_ids: list[str] = []
    while True:
        page = await _call_rest_api(
            request, "dags", tags=TAG, order_by="dag_id", offset=len(dag_ids)
        )
        dag_ids += (dag["dag_id"] for dag in page["dags"])
        if not page["dags"] or len(dag_ids) >= page["total_entries"]:
            break
    pipeline_ids = [dag_id for dag_id in dag_ids if await _find_pipeline(request, dag_id)]
    return sorted(pipeline_ids, key=lambda dag_id: dag_id != DEFAULT_DAG_ID)


def open_pipeline(
    dag_id: str, pipeline: Annotated[Pipeline | None, Depends(_find_pipeline)]
) -> OpenPipeline:
    if not pipeline:
        raise HTTPException(404, f"{dag_id} is not a pipeline of incommon")
    settings = pipeline.load_settings()
    return OpenPipeline(settings, pipeline.open_root(settings))


async def _find_pipeline(request: Request, dag_id: str) -> Pipeline | None:
    """Return None for another kind of DAG. Raise 401 or 403 unless the caller may read it."""
    dag = await _call_rest_api(request, f"dags/{quote(dag_id, safe='')}/details")
    arguments = dag["default_args"] or {}
    return Pipeline.from_dag(dag["dag_id"], arguments) if CONFIG_KEY in arguments else None


async def _call_rest_api(request: Request, path: str, **query: str | int) -> Any:
    """GET `/api/v2/<path>` within this process, and return the JSON response."""
    names = ("authorization", "cookie")
    headers = {name: value for name, value in request.headers.items() if name in names}
    transport = httpx.ASGITransport(request.scope[AIRFLOW_APP])
    async with httpx.AsyncClient(transport=transport, headers=headers, trust_env=False) as client:
        url = request.url.replace(path=f"/api/v2/{path}", query="")
        response = await client.get(str(url), params=query)
    if not response.is_success:
        raise HTTPException(response.status_code, response.reason_phrase)
    return response.json()


app = build_app(get_user, list_readable_dag_ids, open_pipeline)
