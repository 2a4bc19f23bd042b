"""Groups, comparisons and downloads on the page in Chromium, served without Airflow."""

import csv
import os
import re
import shutil
import subprocess
from datetime import timedelta

import httpx
import pytest
from playwright.sync_api import expect

from incommon.catalog.paths import get_live_directory
from incommon.catalog.rollback import roll_back_day
from incommon.errors import Refusal
from incommon.jobs import Job
from tests.support.browser import (
    download_file,
    download_json_lines,
    download_workbook,
    look_up,
    refresh_page,
)
from tests.support.configuration import override_settings
from tests.support.pipeline import Pipeline
from tests.support.published_outputs import (
    APPS,
    CHAIN,
    CLIQUE,
    CORE_ITEMS,
    DAY,
    LINKS,
    PICTURES,
    USERS,
    compute_and_check,
    make_clustered_sets,
    publish_sets,
)

GROUPS, NEXT_DAY = Job.USER_GROUPS, DAY + timedelta(1)


def make_clique(numbers):
    return {f"f{n:04d}": CORE_ITEMS | {f"own{n}"} for n in numbers}


def measure_graph(answers):
    """Return the numbers of nodes and of lines, and the drawing's width over its height."""
    graph = answers.get_by_role("group", name="Graph")
    points = graph.evaluate(
        "svg => [...svg.querySelectorAll('circle')].map(c => [c.getBBox().x, c.getBBox().y])"
    )
    width, height = (max(axis) - min(axis) for axis in zip(*points, strict=True))
    return len(points), graph.locator("line").count(), width / height


def test_a_growing_group(page, settings):
    publish_sets(settings, GROUPS, make_clique(range(300, 1500)) | CHAIN)
    clique = make_clique(range(1500))
    publish_sets(settings, GROUPS, clique | CHAIN, NEXT_DAY)
    page.goto("/incommon/")
    groups = page.get_by_role("region", name="Highest-scoring groups")
    expect(groups.locator(".best li")).to_have_text(
        [re.compile("^f0000 1,500 users"), "c0 30 users0.0"]
    )
    expect(groups.locator(".changes li")).to_have_text(["f0000 grown1,200 → 1,500"])
    assert [row["group_id"] for row in download_json_lines(groups)] == ["f0000", "c0"]
    events = download_workbook(groups, "Download events")["Group events"]
    assert events[1:] == [("grown", "f0000", 1500, "f0300", 1200)]
    changes = download_workbook(groups, "Download changed rows")["Changed rows"]
    assert changes[1:] == [
        ("added" if user < "f0300" else "changed", "f0000", 1500, user) for user in clique
    ]

    groups.get_by_role("link", name="f0000").first.click()
    answers = page.locator("#answers")
    expect(answers).to_contain_text("20 core apps and a core share of 95.2%")
    history = ["Sat 1 Aug 20151,200f0300", "Sun 2 Aug 20151,500f0000"]
    expect(answers.locator(".history tr")).to_have_text(history)
    members = answers.locator("dd").first.locator(".chip")
    expect(members).to_have_count(5)
    page.goto(f"{page.url}&limit=625")
    expect(members).to_have_count(625)
    answers.get_by_text("Show more").click()
    expect(answers).to_contain_text("500 more, which the download has")
    assert [row[2] for row in download_workbook(answers)["Rows"][1:]] == list(clique)
    assert [row["user"] for row in download_json_lines(answers)] == list(clique)


def test_a_clique_and_a_chain_have_different_layouts(page, settings):
    publish_sets(settings, GROUPS, CLIQUE | CHAIN)
    publish_sets(settings, PICTURES, LINKS)
    page.goto("/incommon/#id=f001")
    answers = page.locator("#answers")
    node_count, line_count, aspect_ratio = measure_graph(answers)
    assert (node_count, line_count) == (60, 60 * 59 // 2) and aspect_ratio < 1.3
    expect(look_up(page, "c7")).to_contain_text("All 30 members")
    node_count, line_count, aspect_ratio = measure_graph(answers)
    assert node_count == 30 and line_count < 4 * 30 and aspect_ratio > 2
    answers.get_by_role("group", name="Graph").get_by_label("c29").locator("circle").click()
    expect(answers.locator("h3")).to_contain_text("User c29")
    look_up(page, "p2").get_by_text("Graph of the neighbours").click()
    assert measure_graph(answers)[:2] == (3, 3)


def test_a_comparison_follows_both_versions(page, settings, monkeypatch):
    later = APPS | {"dan": APPS["cat"]}
    publish_sets(settings, USERS, APPS | {"eve": {"z"}}, DAY - timedelta(5))
    publish_sets(settings, USERS, later, NEXT_DAY)
    page.goto("/incommon/")
    changes = page.get_by_role("region", name="Closest pairs").locator(".changes")
    expect(changes).to_contain_text("New since Mon 27 Jul 2015similarity1 new")
    publish_sets(settings, USERS, APPS)
    refresh_page(page)
    expect(changes).to_contain_text("New since Sat 1 Aug 2015similarity1 new")
    run = publish_sets(settings, USERS, later | {"eve": {"z"}})
    refresh_page(page)
    expect(changes).to_contain_text("0 new, and 0 gone")

    monkeypatch.setattr("incommon_airflow.page.comparisons.MAX_AUTOMATIC_BYTES", 0)
    roll_back_day(settings, run.storage, USERS, DAY)
    refresh_page(page)
    changes.get_by_role("button", name="Compare these large outputs").click()
    expect(changes).to_contain_text("1 new, and 0 gone")
    run.storage.write(f"{get_live_directory(USERS, DAY)}/_manifest.json", [b"{"])
    refresh_page(page)
    expect(changes).to_contain_text("_manifest.json is corrupt")


def test_links_do_not_restrict_the_next_lookup(page, settings):
    publish_sets(settings, USERS, APPS)
    publish_sets(settings, PICTURES, LINKS)
    publish_sets(settings, USERS, APPS, NEXT_DAY)
    page.goto(f"/incommon/#day={DAY}")
    page.get_by_role("region", name="Closest pairs").get_by_role("link", name="ann").click()
    expect(page.locator("#answers h3")).to_contain_text("User ann")
    expect(look_up(page, "p2").locator("h3")).to_contain_text("Picture p2")
    answers = look_up(page, "a")
    expect(answers.locator("h3")).to_contain_text("App a")
    assert download_json_lines(answers) == [{"user": user} for user in APPS]
    page.get_by_label("Day", exact=True).select_option(str(NEXT_DAY))
    expect(answers).to_contain_text("Picture relations is not published for 2015-08-02")


def test_a_held_back_rerun_is_distinguished_from_the_live_output(page, server, settings):
    server.settings = override_settings(settings, jobs=(GROUPS,))
    publish_sets(settings, GROUPS, make_clustered_sets(count=20))
    with pytest.raises(Refusal):
        compute_and_check(settings, GROUPS, APPS)
    page.goto("/incommon/")
    card = page.get_by_role("article", name="User groups")
    expect(card).to_contain_text("This run, which is not published:Users3")
    expect(card).to_contain_text("The live output, from an earlier run with 121 users")
    # The DAG keeps the default jobs while they are disabled, and the first of them stages.
    link = card.locator(".outcome").get_by_role("link")
    expect(link).to_have_attribute("href", re.compile(r"/tasks/similar_users\.stage$"))


def test_coinciding_lines_stay_visible(page, settings):
    for day in (DAY, NEXT_DAY):
        for job in (USERS, GROUPS):
            publish_sets(settings, job, APPS, day)
    page.goto("/incommon/")
    count_pixels = """container => [0, 2].map((job) => {
        const colour = getComputedStyle(container).getPropertyValue(`--job${job}`);
        const {ctx, bbox} = container.plot;
        const {data} = ctx.getImageData(bbox.left + bbox.width / 2 - 20, 0, 40, ctx.canvas.height);
        const rgb = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
        return data.filter((_, i) => i % 4 === 0 && rgb.every((n, k) => data[i + k] === n)).length;
    })"""
    chart = page.get_by_role("img", name="Owners in the log")
    page.wait_for_function("() => document.querySelector('#charts canvas')?.width > 0")
    assert min(chart.evaluate(count_pixels)) >= 10


def test_stale_days_and_overrides(page, settings, tmp_path):
    pipeline = Pipeline(tmp_path, settings)
    pipeline.write_logs(1, 2)
    pipeline.run(1)
    pipeline.run(2)
    pipeline.write_logs(1, text=f"{pipeline.logs[1]}latecomer a b\n")
    pipeline.run(1, threshold="0.5")
    page.goto("/incommon/")
    card = page.get_by_role("article", name="Similar users")
    for status in (card.locator(".badge"), page.locator("#days .badge").first):
        expect(status).to_have_text("Stale")
    pipeline.rebuild_stale_days()
    refresh_page(page)
    for status in (card.locator(".badge"), page.locator("#days .badge").first):
        expect(status).to_contain_text("Published")
    page.get_by_label("Day", exact=True).select_option(str(DAY))
    expect(card).to_contain_text("Published with other than the configured settings")


def test_a_workbook_names_its_limits(page, settings, monkeypatch):
    monkeypatch.setattr("incommon_airflow.page.downloads.MAX_SHEET_ROWS", 4)
    owners = [f"owner{n:04d}" for n in range(4000)]
    publish_sets(settings, PICTURES, {owner: set("abcdef") for owner in owners})
    page.goto("/incommon/#id=a")
    answers = page.locator("#answers")
    link = answers.get_by_role("link", name="Download")
    expect(link).to_have_attribute("title", re.compile("1,048,575 rows, and a cell 32,767"))
    sheets = download_workbook(answers)
    assert len(sheets["Rows"]) == 1 + 4
    *listed, rest = sheets["Rows"][1][2].split("\n")
    assert (listed, rest) == (owners[: len(listed)], f"(and {4000 - len(listed):,} more)")
    notes = "\n".join(note for (note,) in sheets["Notes"])
    assert "INCOMPLETE: the sheet Rows ends" in notes and "number of omitted ids" in notes
    assert [row["owners"] for row in download_json_lines(answers)] == [owners] * 5


def test_a_failed_download_is_marked_incomplete(server, settings, monkeypatch):
    monkeypatch.setattr("incommon_airflow.page.downloads.CHUNK_ROWS", 10)
    storage = publish_sets(settings, GROUPS, CLIQUE).storage
    url = f"{server.url}/incommon/api/daily/answers.jsonl?day={DAY}&job={GROUPS}&id="
    assert httpx.get(f"{url}nobody", trust_env=False).status_code == 404
    path = f"{get_live_directory(GROUPS, DAY)}/part-00000"
    storage.write(path, [storage.read(path), b"f000\t120\t\xff\n"])
    received = bytearray()
    with (
        pytest.raises(httpx.HTTPError),
        httpx.stream("GET", f"{url}f001", trust_env=False) as response,
    ):
        response.raise_for_status()
        for chunk in response.iter_bytes():
            received += chunk
    assert not received or b"this download is incomplete" in received.splitlines()[-1]


@pytest.mark.long
def test_libreoffice_reads_ids_as_text(page, settings, tmp_path):
    if not (executable := shutil.which("soffice")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs soffice on PATH")
    ids = ["=1+1", "007", "1e5", "12345678901234567890", "@A1", "3/4", "_x0041_", "张三"]
    ids += ["<r><t>x</t></r>", *(f"user{n}" for n in range(1200))]
    publish_sets(settings, GROUPS, {id: {"a"} for id in ids})
    page.goto("/incommon/#id=007")
    path = download_file(page.locator("#answers").get_by_role("link", name="Download"))
    workbook = shutil.copy(path, tmp_path / "members.xlsx")
    command = [executable, f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += ["--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76", workbook]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    with (tmp_path / "members.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["group_id", "size", "user"]
    assert rows == [["007", str(len(ids)), id] for id in sorted(ids)]
