"""The page in Chromium, served without Airflow."""

import re
from copy import replace
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from incommon.catalog.attempts import record_attempts
from incommon.catalog.job_run import JobRun
from incommon.catalog.manifest import Manifest
from incommon.catalog.paths import MANIFEST_FILE, get_live_directory
from incommon.catalog.rollback import roll_back_day
from incommon.errors import Refusal
from incommon.jobs import Job
from incommon.storage.connect import open_storage
from tests.support.browser import download_workbook, get_plotted_values, look_up, refresh_page
from tests.support.configuration import override_settings
from tests.support.published_outputs import (
    APPS,
    DAY,
    LINKS,
    PICTURES,
    USERS,
    compute_and_check,
    make_clustered_sets,
    publish_sets,
)

NEXT_DAY = DAY + timedelta(1)


def get_card(page, title):
    return page.get_by_role("article", name=title)


def record_attempt(settings, job, day, state, cause):
    run = JobRun(settings, open_storage(settings.root, settings), job, day, f"run of {day}")
    record_attempts([run], f"{job}.stage", state, cause)
    return run


def test_links_lead_from_a_highlight_to_an_owner_and_to_an_item(page, settings):
    publish_sets(settings, USERS, APPS)
    publish_sets(settings, USERS, APPS | {"dan": set("ax"), "bob": set("yz")}, NEXT_DAY)
    publish_sets(settings, PICTURES, LINKS, NEXT_DAY)
    page.goto("/incommon/")
    expect(get_card(page, "Similar users")).to_contain_text(
        f"{settings.root}/{USERS}/meta/20150802"
    )
    strongest = page.get_by_role("region", name="Strongest relations")
    expect(strongest.locator("li").first).to_have_text("p2 and p32")
    closest = page.get_by_role("region", name="Closest pairs")
    expect(closest).to_contain_text("New since Sat 1 Aug 2015similarity1 new, and 1 gone.")
    rows = [("id", "other", "similarity"), ("cat", "dan", 1)]
    assert download_workbook(closest)["Closest pairs"] == rows

    closest.get_by_role("link", name="dan").first.click()
    answers = page.locator("#answers")
    expect(answers.locator("h3")).to_have_text("User dan on Sun 2 Aug 2015")
    answers.get_by_role("link", name="x", exact=True).click()
    expect(answers).to_contain_text("Held by 2 users of 4.")
    expect(answers.locator(".chip")).to_have_text(["cat", "dan"])


def test_ids_are_completed_and_trimmed(page, settings):
    publish_sets(settings, USERS, APPS | {"anna": {"z"}, "joanna": {"z"}})
    publish_sets(settings, PICTURES, {"p1": {"another", "b"}})
    page.goto("/incommon/")
    page.get_by_label("Id", exact=True).fill(" an")
    options = page.locator("#ids option")
    expect(options).to_have_count(3)
    assert [option.get_attribute("value") for option in options.all()] == ["ann", "anna", "another"]
    expect(look_up(page, " ann \t", " ").locator("h3")).to_contain_text("User ann")
    expect(look_up(page, "p1").locator("dl")).to_have_text("Its own list2anotherb")


def test_ids_stay_text_on_the_page_in_its_url_and_in_downloads(page, settings):
    ids = ["<script>document.title='run'</script>", "'; --", '<img src=x onerror="alert(1)">']
    ids += ["a&other=b#c", "../%2e+ é", "=1+1", "007", "{=A1}", "<r><t>x</t></r>", "http://a.b"]
    for job in (USERS, PICTURES):
        publish_sets(settings, job, {id: set(ids) for id in ids})
    page.goto("/incommon/")
    for id in ids:
        answers = look_up(page, id)
        expect(answers.locator("h3 .id")).to_have_text([id, id, id])  # a user, a picture, an app
        expect(answers.locator("li > div .id")).to_have_text(2 * sorted(set(ids) - {id})[:5])
        expect(answers.locator("dd").first.locator(".chip")).to_have_text(sorted(ids))
    assert page.locator("main :is(script, img)").count() == 0
    assert download_workbook(answers.locator(".answer").first)["Reasons"] == [
        ("id", "other", "score", "shared: count", "shared"),
        *((id, other, 1, 10, "\n".join(sorted(ids))) for other in sorted(ids[:-1])),
    ]
    expect(look_up(page, "<b>nobody</b>")).to_contain_text("No user '<b>nobody</b>'")
    assert page.title() == "Results"


def test_every_attempt_has_a_card_with_its_cause_and_the_next_step(page, server, settings):
    days = {number: DAY.replace(day=number) for number in range(1, 10)}
    sets = make_clustered_sets(count=20)
    for number in (1, 2):
        storage = publish_sets(settings, USERS, sets, days[number]).storage
    record_attempt(settings, USERS, days[1], "refused", "line 3 is bad")
    storage.write(f"{get_live_directory(USERS, days[2])}/{MANIFEST_FILE}", [b"{"])
    publish_sets(settings, PICTURES, LINKS, days[2])
    with pytest.raises(Refusal):
        compute_and_check(settings, USERS, APPS, days[5])
    killed = record_attempt(settings, USERS, days[6], "running", "")
    retried = record_attempt(settings, USERS, days[7], "failed", "the disk is full")
    record_attempt(settings, USERS, days[8], "late", "no app log by the deadline")
    record_attempt(settings, PICTURES, days[8], "refused", "the log is empty")
    record_attempt(settings, USERS, days[9], "waiting", "no app log yet")
    old = publish_sets(settings, PICTURES, LINKS, days[1])
    server.runs = {old.run_id: "success", killed.run_id: "failed", retried.run_id: "running"}

    page.goto("/incommon/")
    expect(page.locator("#days .status")).to_have_text(
        [
            *("Waiting", "Not published", "No log", "Refused", "Retrying", "Not published"),
            *("Run failed", "Not published", "Held back", "Not published"),
            *("2 days without results", "Unreadable", "Published", "Rerun refused", "Published"),
        ]
    )
    expect(page.locator("#latest-run")).to_have_text("Latest run, for Fri 7 Aug 2015 running")
    users, pictures = get_card(page, "Similar users"), get_card(page, "Picture relations")
    expect(users).to_contain_text("no app log by the deadlineNothing was published. Deliver the")
    expect(pictures.locator(".notice.bad")).to_have_text("the log is empty")
    expect(pictures.get_by_role("link", name=f"Open {PICTURES}.stage")).to_have_attribute(
        "href", f"{server.url}/dags/daily/runs/run%20of%202015-08-08/tasks/{PICTURES}.stage"
    )

    day = page.get_by_label("Day", exact=True)
    day.select_option("2015-08-05")
    expect(users).to_contain_text(re.compile("held back: 3 owners.*accept_drop.*Nothing was publ"))
    expect(page.locator("#notices")).to_contain_text("Sat 8 Aug 2015 has failures")
    page.get_by_role("link", name="Sat 1 Aug 2015", exact=True).click()
    expect(users).to_contain_text("line 3 is badNothing new was published: the earlier result is")
    day.select_option("2015-08-02")
    expect(users).to_contain_text("is corrupt")
    answers = look_up(page, "p2")
    expect(answers.locator("h3")).to_contain_text("Picture p2")
    expect(answers.locator(".notice.bad")).to_contain_text("Similar users could not be searched")


def test_a_refresh_keeps_open_panels_and_follows_a_rollback(page, settings):
    lenient = override_settings(settings, max_bad_lines=5, min_items=3)
    publish_sets(lenient, USERS, APPS | {"bad": {"x" * 5000}})
    run = publish_sets(lenient, USERS, APPS | {"bob": set("abcd"), "bad": {"x" * 5000}})
    page.goto("/incommon/")
    users = get_card(page, "Similar users")
    expect(users).to_contain_text("min_items = 3 dropped 1 user")
    expect(users).to_contain_text("1 other version kept: incommon versions 2015-08-01")
    answers = look_up(page, "ann")
    expect(answers.locator(".score")).to_have_text(["1.000"])
    users.get_by_text("1 skipped line").click()
    expect(users.locator(".skipped li")).to_contain_text(re.compile("line 4: .*bad,xxx"))
    assert download_workbook(users)["Skipped lines"][1][1] == "4"

    roll_back_day(settings, run.storage, USERS, DAY)
    refresh_page(page)
    expect(answers.locator(".score")).to_have_text(["0.800"])
    expect(users.locator(".skipped li")).to_be_visible()
    expect(users.locator("table")).to_be_hidden()


def test_a_long_list_of_long_ids_on_a_narrow_screen(page, settings):
    start = "customer-of-the-northern-region-"
    sets = {f"{start}{n:02}-account": {*"abcdefgh", f"own{n}"} for n in range(30)}
    publish_sets(settings, USERS, sets)
    publish_sets(settings, PICTURES, LINKS)
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto("/incommon/")
    answers = look_up(page, f"{start}00-account")
    answers.get_by_role("button", name="Show more").click()
    expect(answers.locator("li")).to_have_count(25)
    expect(answers.locator("li").last.locator("dt .id")).to_have_text(
        ["…n-region-00-accoun…", "…n-region-25-accoun…"]
    )
    answers.locator("li > div > a").last.click()
    expect(answers.locator("h3")).to_contain_text("25-account")
    expect(answers.locator("h3")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    for status in page.locator("#days .badge").all():
        status.scroll_into_view_if_needed()
        expect(status).to_be_in_viewport(ratio=1)


def test_a_recommended_app_links_to_the_users_that_have_it(page, settings):
    publish_sets(settings, Job.RECOMMENDED_APPS, {"ann": {"chat", "<b>"}, "bob": {"chat"}})
    page.goto("/incommon/#id=bob")
    entry = page.locator("#answers li")
    expect(entry).to_contain_text(re.compile(r"<b>.*Mainly because of.*chat"))
    entry.get_by_role("link", name="<b>").click()
    expect(page.locator("#answers")).to_contain_text("Held by 1 user of 2.")
    expect(page.get_by_role("region", name="Most recommended apps")).to_contain_text("<b>")


def test_charts_over_a_year_with_a_day_of_no_rows(page, settings):
    storage = publish_sets(settings, USERS, APPS).storage
    publish_sets(settings, PICTURES, make_clustered_sets())
    manifest = Manifest.load(storage, get_live_directory(USERS, DAY))
    for offset in range(2, 365):
        earlier = replace(manifest, counters=manifest.counters | {"rows": offset % 2})
        earlier.save(storage, get_live_directory(USERS, DAY - timedelta(offset)))
    page.goto("/incommon/")
    page.get_by_role("button", name="Show 333 older days").click()
    expect(page.locator("#days tbody th")).to_have_count(364)
    assert get_plotted_values(page, "Rows")[0] == [
        *(offset % 2 for offset in range(364, 1, -1)),
        None,
        1,
    ]
    assert get_plotted_values(page, re.compile("by similarity")) == [[0] * 16 + [1, 0, 0, 0]]
    chart = page.get_by_role("img", name="Rows", exact=True)
    zero, one, ten = chart.evaluate("({plot}) => [0, 1, 10].map((y) => plot.valToPos(y, 'y'))")
    assert 120 > zero > one + 5 > ten + 10  # On a linear axis, all three would be at the bottom.
    chart.hover()
    expect(chart.locator(".tooltip")).to_contain_text(re.compile(r"Similar users: [01]\s+Picture"))

    page.goto("/incommon/#day=2015-01-01")
    expect(page.get_by_label("Day", exact=True)).to_have_value("2015-01-01")
    expect(get_card(page, "Similar users").locator(".badge")).to_have_text("Published")


def test_no_results_and_invalid_urls(page, settings):
    page.goto("/incommon/")
    notices = page.locator("#notices")
    expect(notices).to_contain_text(f"Nothing has been published in {settings.root}")
    publish_sets(settings, USERS, APPS)
    page.goto("/incommon/#day=2015-07-04&id=ann")
    expect(page.locator("#answers")).to_contain_text("Nothing is published for 2015-07-04")
    expect(notices).to_contain_text("no results for yesterday")
    page.goto("/incommon/#day=monday")
    expect(notices).to_contain_text("URL was ignored: Input should be a valid date")
    page.get_by_label("Day", exact=True).select_option("2015-08-01")
    expect(notices).not_to_contain_text("was ignored")
    expect(get_card(page, "Similar users").locator(".badge")).to_have_text("Published")
