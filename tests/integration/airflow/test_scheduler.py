"""Under a real scheduler, every way to start a run reads the right day's log."""

import json
import re
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.integration.browser.conftest import browser  # noqa: F401 (a fixture)
from tests.support.fixtures.airflow import Project, wait_until

PICTURES = "picture_relations"


@pytest.fixture(
    scope="module", params=["Asia/Shanghai", pytest.param("UTC", marks=pytest.mark.long)]
)
def zone(request):
    return ZoneInfo(request.param)


@pytest.fixture(scope="module")
def airflow(zone, tmp_path_factory):
    """Each day has a log whose ids contain that day, so a wrong day cannot pass."""
    project = Project(tmp_path_factory.mktemp("scheduler"))
    project.configure(timezone=zone.key, jobs=[PICTURES])
    today = datetime.now(zone).date()
    recent = [today + timedelta(days=offset) for offset in range(-2, 2)]
    for day in recent + [date(2015, 8, number) for number in range(1, 25)]:
        project.write_logs(f"{day:%Y%m%d}")
    with project.start_airflow() as airflow:
        yield airflow


def list_published_days(airflow, run_id):
    assert airflow.wait_for_run(run_id) == "success"
    days = []
    for manifest in airflow.root.glob(f"{PICTURES}/meta/*/_manifest.json"):
        if json.loads(manifest.read_text())["run_id"] == run_id:
            days.append(day := manifest.parent.name)
            assert airflow.project.read_rows(PICTURES, day) == [f"q\tr\tp{day}"]
    return days


def list_runs_of_type(airflow, run_type):
    return [run for run in airflow.list_runs() if run["run_type"] == run_type]


@pytest.mark.long
def test_a_manual_run_without_a_logical_date_changes_day_at_local_midnight(airflow, zone):
    midnight = datetime(2015, 8, 12, tzinfo=zone)
    before = airflow.trigger_run(run_after=(midnight - timedelta(seconds=1)).isoformat())
    after = airflow.trigger_run(run_after=midnight.isoformat())
    assert list_published_days(airflow, before) == ["20150810"]
    assert list_published_days(airflow, after) == ["20150811"]


def test_a_scheduled_run_handles_the_day_that_has_just_ended(airflow, zone):
    run = wait_until(lambda: list_runs_of_type(airflow, "scheduled"), "a scheduled run")[0]
    due = datetime.fromisoformat(run["run_after"]).astimezone(zone)
    assert due.time() == time(0)
    assert datetime.now(zone) - due < timedelta(days=1, hours=1)
    day = (due - timedelta(days=1)).date()
    assert run["dag_run_id"].startswith(f"scheduled__{day}T")
    assert list_published_days(airflow, run["dag_run_id"]) == [f"{day:%Y%m%d}"]


def list_backfills(airflow):
    return airflow.call_api("GET", "backfills?dag_id=incommon_daily")["backfills"]


def list_created_runs(airflow, submit_backfill):
    """Return the run ids of a new backfill. Airflow allows one backfill at a time."""
    wait_until(
        lambda: all(backfill["completed_at"] for backfill in list_backfills(airflow)),
        "other backfills",
    )
    earlier = {run["dag_run_id"] for run in airflow.list_runs()}
    submit_backfill()
    return sorted({run["dag_run_id"] for run in list_runs_of_type(airflow, "backfill")} - earlier)


def create_backfill(airflow, first, last, *options):
    arguments = ["--dag-id", "incommon_daily", "--from-date", first, "--to-date", last, *options]
    return list_created_runs(
        airflow, lambda: airflow.project.run_command("airflow", "backfill", "create", *arguments)
    )


def assert_published_days(airflow, runs, days):
    assert [run_id[:20] for run_id in runs] == [f"backfill__2015-08-{day:02}" for day in days]
    assert [list_published_days(airflow, run) for run in runs] == [[f"201508{d:02}"] for d in days]


def test_a_backfill_handles_each_of_its_days(airflow):
    assert_published_days(airflow, create_backfill(airflow, "2015-08-02", "2015-08-03"), [2, 3])


def test_a_backfill_with_a_time_of_day_makes_no_run(airflow):
    dates = {"from_date": "2015-08-05T09:00:00-08:00", "to_date": "2015-08-06T09:00:00-08:00"}
    body = {"dag_id": airflow.dag_id, **dates}
    assert not airflow.session.post(f"{airflow.url}/api/v2/backfills", json=body).ok
    assert not [
        run for run in airflow.list_runs() if re.search("2015-08-0[567]", run["dag_run_id"])
    ]


@pytest.mark.long
def test_a_backfill_does_not_silently_inherit_the_params_of_an_earlier_pass(airflow):
    (run_id,) = create_backfill(
        airflow, "20150809", "20150809", "--dag-run-conf", '{"min_common": 2}'
    )
    assert airflow.wait_for_run(run_id) == "success"
    run = airflow.call_api("GET", f"dags/{airflow.dag_id}/dagRuns/{run_id}")
    assert run["note"] == "Day 2015-08-09, not as configured: min_common = 2"

    create_backfill(airflow, "20150809", "20150809", "--reprocess-behavior", "completed")
    assert airflow.wait_for_run(run_id) == "failed"
    assert "params of its earlier pass: min_common = 2" in airflow.read_log(
        run_id, "resolve_date", 2
    )

    blank = ["--reprocess-behavior", "completed", "--dag-run-conf", '{"min_common": null}']
    create_backfill(airflow, "20150809", "20150809", *blank)
    assert airflow.wait_for_run(run_id) == "success"
    assert airflow.project.read_rows(PICTURES, "20150809") == ["q\tr\tp20150809"]


@pytest.mark.long
@pytest.mark.parametrize(
    ("browser_timezone", "first"), [("America/Los_Angeles", 13), ("Pacific/Auckland", 17)]
)
def test_the_days_picked_in_the_form_are_the_days_run(airflow, browser, browser_timezone, first):  # noqa: F811
    def submit_form():
        with browser.new_context(timezone_id=browser_timezone, locale="en-US") as context:
            context.set_default_timeout(120_000)
            token = airflow.session.headers["Authorization"].split()[1]
            context.add_cookies([{"name": "_token", "value": token, "url": airflow.url}])
            page = context.new_page()
            page.goto(f"{airflow.url}/dags/incommon_daily")
            page.get_by_test_id("trigger-dag-button").click()
            page.get_by_text("Run this Dag for a range of dates").click()
            for number, day in enumerate((first, first + 1)):
                page.get_by_test_id("datetime-input").nth(number).click()
                page.get_by_placeholder("YYYY/MM/DD").last.fill(f"2015/08/{day}")
                page.get_by_text("Date Range", exact=True).click()
            expect(page.get_by_text("2 runs will be triggered")).to_be_visible()
            expect(page.get_by_text("Airflow drops all params unless")).to_be_visible()
            with page.expect_response(re.compile("/backfills$")) as response_info:
                page.get_by_role("button", name="Run Backfill").click()
            start = datetime.fromisoformat(response_info.value.request.post_data_json["from_date"])
            assert start == datetime(2015, 8, first, tzinfo=ZoneInfo(browser_timezone))

    assert_published_days(airflow, list_created_runs(airflow, submit_form), [first, first + 1])


@pytest.mark.long
def test_a_backfill_with_a_date_is_refused(airflow):
    (run_id,) = create_backfill(
        airflow, "20150820", "20150820", "--dag-run-conf", '{"date": "20150821"}'
    )
    assert airflow.wait_for_run(run_id) == "failed"
    assert "every run of this backfill would handle" in airflow.read_log(run_id, "resolve_date")
    assert not list(airflow.root.glob("*/meta/2015082[01]"))


@pytest.mark.long
def test_a_backfill_of_missing_days_keeps_a_day_that_a_manual_run_published(airflow):
    manual_run_id = airflow.trigger_run({"date": "20150823", "min_common": 2})
    assert airflow.wait_for_run(manual_run_id) == "success"
    (run_id,) = create_backfill(airflow, "20150823", "20150823")
    assert airflow.wait_for_run(run_id) == "failed"
    assert airflow.project.read_rows(PICTURES, "20150823") == []

    airflow.clear_task(run_id, f"{PICTURES}.backup_and_publish")
    assert_published_days(airflow, [run_id], [23])
