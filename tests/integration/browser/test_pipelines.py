"""Two pipelines in a separate Airflow, under a base URL, with permissions for each DAG."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest
import requests
from playwright.sync_api import expect

from incommon.catalog.identity import PipelineIdentity, claim_root
from incommon.config_loader import load_settings
from incommon.storage.connect import open_storage
from tests.support.browser import log_in, look_up, open_monitored_tab
from tests.support.fixtures.airflow import find_free_port, kill_process_tree, wait_until
from tests.support.published_outputs import USERS, publish_sets

pytestmark = pytest.mark.long

PIPELINES = {"north": {"ann": {"a"}, "nils": {"a"}}, "south": {"ann": {"a"}, "sol": {"a"}}}
DAGS = """
from pathlib import Path
from incommon_airflow.factory import make_dag  # A DAG for airflow.

for name in ("north", "south"):
    globals()[name] = make_dag(name, config=Path(__file__).parents[1] / f"{name}.toml")
"""
AUTH_MANAGER = """
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

class OwnDagOnly(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **arguments):
        if user.username != "admin" and details and details.id not in (None, user.username):
            return False
        return super().is_authorized_dag(user=user, details=details, **arguments)
"""


def publish_pipeline(directory, name):
    config = directory / f"{name}.toml"
    config.write_text(f'root = "{name}"\ninbox = "{name}-inbox"\njobs = ["{USERS}"]\n')
    settings = load_settings({}, config)
    claim_root(
        open_storage(settings.root, settings),
        settings,
        PipelineIdentity.from_settings(name, config, settings),
    )
    publish_sets(settings, USERS, PIPELINES[name])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Start only an API server. Each password is the user's name."""
    home, port = tmp_path_factory.mktemp("own"), find_free_port()
    url, users = f"http://127.0.0.1:{port}/team/airflow/", ["admin", "south", "nobody"]
    for name in PIPELINES:
        publish_pipeline(home, name)
    (home / "dags").mkdir()
    (home / "dags" / "both.py").write_text(DAGS)
    (home / "auth_manager.py").write_text(AUTH_MANAGER)
    (home / "passwords.json").write_text(json.dumps({user: user for user in users}))
    environment = os.environ | {
        "AIRFLOW_HOME": str(home),
        "PYTHONPATH": str(home),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__AUTH_MANAGER": "auth_manager.OwnDagOnly",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,south:viewer,nobody:viewer",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(home / "passwords.json"),
    }
    airflow = [sys.executable, "-m", "airflow"]
    for command in ("db migrate", "dags reserialize"):
        subprocess.run([*airflow, *command.split()], env=environment, check=True)
    serve = f"api-server --apps core --host 127.0.0.1 --port {port}".split()
    with (
        subprocess.Popen([*airflow, *serve], env=environment) as server,
        requests.Session() as session,
    ):
        session.trust_env = False

        def is_serving():
            assert server.poll() is None
            with suppress(requests.ConnectionError):
                return session.get(f"{url}api/v2/version").ok

        try:
            wait_until(is_serving, "the API server")
            yield url
        finally:
            kill_process_tree(server.pid)


def test_each_pipeline_has_its_own_results_and_url(browser, url):
    with (
        log_in(browser, url, "admin", "admin") as context,
        open_monitored_tab(context, url) as page,
    ):
        page.goto(url)
        page.get_by_role("link", name="Results").click()
        results = page.frame_locator("iframe")
        expect(results.get_by_label("Pipeline").locator("option")).to_have_text(list(PIPELINES))
        matches = look_up(results, "ann").locator("li > div .id")
        expect(matches).to_have_text(["nils"])
        results.get_by_label("Pipeline").select_option("south")
        expect(results.locator("article")).to_contain_text("/south/similar_users/meta/")
        look_up(results, "ann")
        expect(matches).to_have_text(["sol"])
        page.reload()
        expect(matches).to_have_text(["sol"])
        link = results.get_by_role("link", name="Open run").get_attribute("href")
        assert link.startswith(f"{url}dags/south/runs/")
        page.go_back()
        page.go_back()
        expect(matches).to_have_text(["nils"])


def test_a_pipeline_is_listed_only_with_read_permission_on_its_dag(browser, url):
    with (
        log_in(browser, url, "south", "south") as context,
        open_monitored_tab(context, url) as page,
    ):
        page.goto(f"{url}plugin/incommon#id=ann")
        results = page.frame_locator("iframe")
        expect(results.locator("#answers li > div .id")).to_have_text(["sol"])
        expect(results.get_by_label("Pipeline")).to_be_hidden()
        page.goto(f"{url}plugin/incommon#dag=north&id=ann")
        expect(results.locator("#notices")).to_contain_text("your login may not read")
        expect(results.locator("main")).to_be_hidden()
        route = f"{url}incommon/api/north/answers?day=2015-08-01&id=ann&dag_id=south"
        assert page.evaluate("async (url) => (await fetch(url)).status", route) == 403

    with (
        log_in(browser, url, "nobody", "nobody") as context,
        open_monitored_tab(context, url) as page,
    ):
        page.goto(f"{url}incommon/")
        expect(page.locator("#notices")).to_contain_text("no pipeline that your login may read")
