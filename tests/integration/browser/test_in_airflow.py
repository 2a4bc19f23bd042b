"""The page in Chromium, inside a running Airflow: logins, the frame, runs and HDFS."""

import os
import re
import subprocess
import sys
from datetime import timedelta
from urllib.parse import quote, urlsplit

import pytest
import requests
from playwright.sync_api import expect

from incommon.catalog.identity import DEFAULT_DAG_ID
from incommon.config_loader import make_settings
from tests.support.browser import log_in, look_up, open_monitored_tab
from tests.support.fixtures.airflow import wait_until
from tests.support.published_outputs import APPS, DAY, LINKS, USERS, format_log, publish_sets

FILES = ["", "static/main.js", "static/vendor/uPlot.iife.min.js", "static/icon.svg"]
QUERY = "day=2015-08-01&job=similar_users&id=ann&prefix=a"
DATA = ["overview", "ids", "answers", "answers.xlsx", "highlights.xlsx", "skipped.xlsx"]
DATA += ["graph", "history", "comparison", "changes.jsonl"]


@pytest.fixture(scope="module")
def logged_in_context(browser, airflow_up):
    # The run for yesterday would keep waiting for its logs, and leave records in the tests' roots.
    (run,) = wait_until(airflow_up.list_runs, "the scheduled run")
    path = f"dags/{DEFAULT_DAG_ID}/dagRuns/{quote(run['dag_run_id'])}"
    airflow_up.call_api("PATCH", path, {"state": "failed"})
    return log_in(browser, f"{airflow_up.url}/", airflow_up.user, airflow_up.password)


@pytest.fixture
def page(logged_in_context, airflow_up):
    with open_monitored_tab(logged_in_context, airflow_up.url) as page:
        yield page


@pytest.fixture
def settings(airflow_up, tmp_path):
    """Point the running Airflow at an empty root."""
    airflow_up.project.configure(root=str(tmp_path), delimiter="comma")
    return make_settings(root=str(tmp_path), method="exact")


def send_request(url, **options):
    with requests.Session() as session:
        session.trust_env = False
        return session.request("POST" if "json" in options else "GET", url, **options)


def test_trigger_a_day_see_it_appear_and_look_up_a_user(page, airflow_up, settings):
    airflow_up.project.write_logs("20150801", apps=format_log(APPS), pictures=format_log(LINKS))
    page.goto(f"/dags/{DEFAULT_DAG_ID}")
    page.get_by_role("button", name="Trigger Dag").click()
    form = page.get_by_role("dialog")
    form.locator("input[type=date]").fill("2015-08-01")
    with page.expect_response(lambda response: response.request.method == "POST") as triggered:
        form.get_by_role("button", name="Trigger", exact=True).click()
    run_id = triggered.value.json()["dag_run_id"]
    expect(form).to_be_hidden()
    page.get_by_role("link", name="Results").click()
    results = page.frame_locator("iframe")
    expect(results.locator("#latest-run")).to_contain_text("Latest run")

    assert airflow_up.wait_for_run(run_id) == "success"
    expect(results.locator("article .badge")).to_have_text(["Published", "Published"])
    expect(results.locator("#days tbody th").last).to_have_text("Sat 1 Aug 2015")
    users = results.get_by_role("article", name="Similar users")
    expect(users.locator("dd")).to_have_text(["3", "1", "100%", "0", re.compile(r" s$")])
    expect(users.locator(".steps li")).to_contain_text(["stage", "step1", "step2", "checks"])
    expect(users.locator("summary")).to_have_text(re.compile(r"^(\d+) of \1 checks passed"))

    expect(results.locator("#latest-run")).to_contain_text("Latest run, for Sat 1 Aug 2015")
    expect(results.locator("#highlights li").first).to_have_text("ann and bob0.800")
    expect(look_up(results, "ann", "cat")).to_contain_text("below the threshold")

    users.get_by_role("link", name="Open run").click()
    expect(page).to_have_url(f"/dags/{DEFAULT_DAG_ID}/runs/{quote(run_id, safe='')}")
    expect(
        page.get_by_role("tab", name="Task Instances").or_(
            page.get_by_role("link", name="Task Instances")
        )
    ).to_be_visible()
    page.go_back()
    expect(results.locator("#answers")).to_contain_text("below the threshold")


@pytest.mark.long
def test_a_day_with_one_log_refused_and_the_other_missing(page, airflow_up, settings):
    airflow_up.project.configure(root=settings.root, log_deadline=0)
    (airflow_up.inbox / "t_app_20150802.log").write_bytes(b"ann a b\nbob \xff\n")
    run_id = airflow_up.trigger_run({"date": "2015-08-02"})
    assert airflow_up.wait_for_run(run_id) == "failed"
    page.goto("/plugin/incommon")
    results = page.frame_locator("iframe")
    expect(results.locator("#latest-run")).to_have_text("Latest run, for Sun 2 Aug 2015 failed")
    expect(results.locator("article .badge")).to_have_text(["Refused", "No log"])
    causes = [re.compile("t_app_20150802.log.* 2"), "t_pic_20150802.log"]
    expect(results.locator("article .notice")).to_contain_text(causes)
    results.locator(".outcome a").first.click()
    expect(page).to_have_url(re.compile(f"/tasks/{USERS}.stage$"))
    expect(page.get_by_text("t_app_20150802.log").first).to_be_visible()


@pytest.mark.long
def test_back_forward_and_a_link_opened_before_logging_in(page, browser, airflow_up, settings):
    publish_sets(settings, USERS, APPS)
    page.goto("/")
    page.get_by_role("link", name="Results").click()
    results = page.frame_locator("iframe")
    answers = look_up(results, "ann")
    answers.get_by_role("link", name="bob").click()
    title = answers.locator("h3")
    expect(title).to_contain_text("User bob")
    link = page.url
    assert link.endswith(f"#dag={DEFAULT_DAG_ID}&day=2015-08-01&id=bob&job={USERS}")
    page.go_back()
    expect(title).to_contain_text("User ann")
    expect(results.get_by_label("Id", exact=True)).to_have_value("ann")
    page.go_back()
    expect(title).to_have_count(0)
    expect(results.locator("#cards")).to_be_visible()
    page.go_forward()
    expect(title).to_contain_text("User ann")
    with page.expect_download() as download:
        answers.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "answer-2015-08-01.xlsx"

    with log_in(browser, link, airflow_up.user, airflow_up.password) as other_context:
        (tab,) = other_context.pages
        expect(tab.frame_locator("iframe").locator("#answers h3")).to_contain_text("User bob")


def test_every_route_needs_a_login_and_data_routes_need_access_to_the_dag(airflow_up, settings):
    for day in (DAY - timedelta(days=1), DAY):  # The changes are those since the day before.
        publish_sets(settings, USERS, APPS, day)
    login = dict(zip(("username", "password"), airflow_up.no_access, strict=True))
    token = send_request(f"{airflow_up.url}/auth/token", json=login).json()["access_token"]
    for route in [
        *FILES,
        "api/pipelines",
        *(f"api/{DEFAULT_DAG_ID}/{name}?{QUERY}" for name in DATA),
    ]:
        url, expected_status = f"{airflow_up.url}/incommon/{route}", 200 if route in FILES else 403
        assert send_request(url).status_code == 401
        assert send_request(url, cookies={"_token": token}).status_code == expected_status
        assert (
            send_request(url, headers={"Authorization": f"Bearer {token}"}).status_code
            == expected_status
        )
        response = airflow_up.session.get(url)
        assert response.status_code == 200
        assert (
            "default-src 'none'; script-src 'self';" in response.headers["Content-Security-Policy"]
        )
    for route in ("docs", "openapi.json", "static/..%2Fapp.py", "api/unknown/overview"):
        assert airflow_up.session.get(f"{airflow_up.url}/incommon/{route}").status_code == 404


def test_airflows_theme_switch(page, settings):
    publish_sets(settings, USERS, APPS)
    page.goto("/plugin/incommon")
    results = page.frame_locator("iframe")
    for mode, background, line in (
        ("Dark Mode", "rgb(22, 29, 45)", "#6ba3f7"),
        ("Light Mode", "rgb(255, 255, 255)", "#3573d1"),
    ):
        page.get_by_role("button", name="User", exact=True).click()
        page.get_by_role("menuitem", name="Appearance").click()
        page.get_by_role("menuitemradio", name=mode).click()
        expect(results.locator("body")).to_have_css("background-color", background)
        chart = results.get_by_role("img", name="Run time")
        assert chart.evaluate("container => container.plot.series[1].stroke()") == line
        expect(page.get_by_role("menu")).to_have_count(0)


def test_a_root_that_cannot_be_reached(page, airflow_up):
    airflow_up.project.configure(root="hdfs://nowhere/results")
    page.goto("/incommon/")
    expect(page.locator("#notices")).to_contain_text("could not be read: Airflow has no connection")
    expect(page.locator("main")).to_be_hidden()


@pytest.mark.cluster
@pytest.mark.long
def test_on_hdfs_through_airflows_connection(page, airflow_up, cluster, hdfs_settings):
    publish_sets(hdfs_settings, USERS, APPS)
    address = urlsplit(cluster.webhdfs_urls[cluster.get_active_namenode()])
    connection = {"conn_type": "webhdfs", "host": address.hostname, "port": address.port}
    airflow_up.call_api(
        "POST", "connections", connection | {"connection_id": "page", "login": cluster.user}
    )
    airflow_up.project.configure(root=hdfs_settings.root, hdfs_conn_id="page")
    page.goto("/incommon/")
    expect(page.locator("article .badge")).to_have_text(["Published", "Not published"])
    expect(look_up(page, "ann").locator("li .score")).to_have_text(["0.800"])


def test_the_plugin_loads_nothing_of_the_page(tmp_path):
    script = (
        "import sys, airflow.plugins_manager; before = set(sys.modules); "
        "import incommon_airflow.plugin; print(*sorted(sys.modules.keys() - before))"
    )
    environment = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    added = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    heavy = {"incommon_airflow.page", "incommon.lookup", "duckdb", "numpy", "xlsxwriter"}
    assert set(added.split()) & {"incommon_airflow.plugin", *heavy} == {"incommon_airflow.plugin"}
