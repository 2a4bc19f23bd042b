"""Adds the results page to Airflow's UI. Registered by entry point."""

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from incommon_airflow.timetable import WholeDays

PREFIX = "incommon"


class LazyResultsApp:
    """An ASGI app that loads the page on first use, since every Airflow process loads plugins."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from incommon_airflow.page.app import AIRFLOW_APP, app

        await app({**scope, AIRFLOW_APP: scope["app"]}, receive, send)


class IncommonPlugin(AirflowPlugin):
    name = "incommon"
    timetables = [WholeDays]  # noqa: RUF012
    fastapi_apps = [  # noqa: RUF012 (Airflow declares these as lists)
        {"name": "incommon results", "app": LazyResultsApp(), "url_prefix": f"/{PREFIX}"}
    ]
    external_views = [  # noqa: RUF012
        {
            "name": "Results",
            "destination": "nav",
            "url_route": PREFIX,
            # Relative, so that they follow Airflow's base URL.
            "href": f"{PREFIX}/",
            "icon": f"{PREFIX}/static/icon.svg",
        }
    ]
