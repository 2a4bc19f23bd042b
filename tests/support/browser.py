"""A monitored browser tab, and a server for the page without Airflow, which starts quickly."""

import json
import re
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import openpyxl
import uvicorn
from fastapi import FastAPI

from incommon.config.settings import Settings
from incommon.config_loader import make_settings
from incommon.storage.connect import open_storage
from incommon_airflow.page.routes import OpenPipeline, build_app

TIMEOUT_MS = 180_000


@contextmanager
def open_monitored_tab(context, url):
    """Fail on a script error, a CSP violation, or a request by the page to another host."""
    page, errors, hosts = context.new_page(), [], set()
    is_page_script = re.compile(r"/incommon/static/").search
    page.set_default_timeout(TIMEOUT_MS)
    page.on("pageerror", lambda error: is_page_script(error.stack or "") and errors.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))

    def record_host(request):
        # Airflow 3.2's own forms load their editor from a CDN.
        if request.url.startswith(url) or "/incommon/" in request.frame.url:
            hosts.add(urlsplit(request.url).netloc)

    page.on("request", record_host)
    yield page
    page.close()
    assert not errors
    assert hosts - {""} == {urlsplit(url).netloc}


def log_in(browser, url, user, password):
    """Return a browser context that has opened `url` and completed the login form."""
    context = browser.new_context(base_url=url, viewport={"width": 1400, "height": 900})
    context.set_default_timeout(TIMEOUT_MS)
    page = context.new_page()
    page.goto(url)
    page.locator("input[name=username]").fill(user)
    page.locator("input[name=password]").fill(password)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Results").wait_for()
    return context


def look_up(page, id, other=""):
    page.get_by_label("Id", exact=True).fill(id)
    page.get_by_label("Compare with").fill(other)
    page.get_by_role("button", name="Look up").click()
    return page.locator("#answers")


def refresh_page(page):
    """Trigger the refresh that the page's timer would."""
    with page.expect_response(re.compile("/overview")):
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def download_file(link):
    with link.page.expect_download() as download:
        link.click()
    return download.value.path()


def download_workbook(container, name="Download"):
    """Return each sheet's rows. No cell may be a formula."""
    with download_file(container.get_by_text(name, exact=True)).open("rb") as file:
        book = openpyxl.load_workbook(file)
    assert {cell.data_type for sheet in book for row in sheet for cell in row} <= {"s", "n"}
    return {sheet.title: list(sheet.values) for sheet in book}


def download_json_lines(container, index=0):
    path = download_file(container.get_by_text("JSON lines").nth(index))
    return list(map(json.loads, path.read_bytes().splitlines()))


def get_plotted_values(page, chart):
    """Return the values of each line of `chart`."""
    container = page.get_by_role("img", name=chart, exact=True)
    return container.evaluate("container => container.plot.data.slice(1)")


@dataclass
class PageServer:
    """`runs` is the mock of Airflow's DAG runs: the state of each run id, newest first."""

    url: str
    settings: Settings = field(default_factory=make_settings)
    runs: dict = field(default_factory=dict)

    def make_app(self):
        def open_pipeline():
            return OpenPipeline(self.settings, open_storage(self.settings.root, self.settings))

        def list_runs():
            return {"dag_runs": [{"dag_run_id": id, "state": s} for id, s in self.runs.items()]}

        app = FastAPI()
        app.get("/api/v2/dags/daily/dagRuns")(list_runs)
        app.mount("/incommon", build_app(lambda: None, lambda: ["daily"], open_pipeline))
        return app


@contextmanager
def serve_standalone_page():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        page_server = PageServer(f"http://127.0.0.1:{listener.getsockname()[1]}")
        server = uvicorn.Server(uvicorn.Config(page_server.make_app(), log_config=None))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield page_server
        finally:
            server.should_exit = True
            thread.join()
