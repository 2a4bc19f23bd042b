"""The page in Chromium for a pipeline of declared inputs and jobs."""

import re

import pytest
from playwright.sync_api import expect

from incommon.errors import Refusal
from tests.support.browser import download_json_lines, download_workbook, look_up, refresh_page
from tests.support.declared_pipeline import (
    JOBS,
    LONG_LABEL,
    NEXT_DAY,
    make_declared_settings,
    publish_declared_pipeline,
)
from tests.support.published_outputs import (
    APPS,
    DAY,
    compute_and_check,
    make_clustered_sets,
    publish_sets,
)


def test_three_inputs_six_jobs_and_a_removed_job(page, server, tmp_path):
    publish_declared_pipeline(tmp_path)
    server.settings = make_declared_settings(tmp_path)
    page.goto("/incommon/")
    titles = [name.replace("_", " ").capitalize() for name in (*JOBS, "retired")]
    expect(page.locator("article h2")).to_have_text(titles)
    expect(page.locator("article").last).to_contain_text(re.compile("input visits.*Guests2"))
    expect(page.locator("article").nth(3)).to_contain_text(re.compile("Orders3.*Categories3"))
    key_colours = page.locator("#charts .key").evaluate_all(
        "keys => keys.map((key) => getComputedStyle(key, '::before').backgroundColor)"
    )
    line_colours = page.get_by_role("img", name="Rows", exact=True).evaluate("""({plot}) =>
        plot.series.slice(1).map(({stroke}) => (plot.ctx.fillStyle = stroke(), plot.ctx.fillStyle))
    """)
    assert len(set(key_colours) - {"rgba(0, 0, 0, 0)"}) == len(set(line_colours)) == len(titles)

    relations = page.get_by_role("region", name="Bought together: Strongest relations")
    expect(relations).to_contain_text("New since Sat 1 Aug 2015orders0 new")
    assert download_workbook(relations, "Download changed rows")["Changed rows"] == [
        ("change", "category_a", "category_b", "orders"),
        ("changed", "milk", "tea", "2\n4"),
    ]
    farms = page.get_by_role("region", name="Farms")
    expect(farms).to_contain_text(re.compile("1 2 devices.*devices1 shrunk"))
    sheets = download_workbook(page.get_by_role("region", name="Suggestions"))
    assert sheets[f"Most recommended {LONG_LABEL}"[:31]][1] == ("2", 1)

    answers = look_up(page, "2")
    account = LONG_LABEL.capitalize()
    nouns = ["Device", "Device", "Category", account, account, "Guest", account]
    expect(answers.locator("h3")).to_have_text([re.compile(f"^{noun} 2 on") for noun in nouns])
    page.set_viewport_size({"width": 390, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    # No job can look an order up, so its id is not a link.
    category = answers.locator(".answer").nth(2)
    expect(category.locator("span.chip")).to_have_text(["1"])
    assert download_json_lines(category) == [
        {"category_a": "2", "category_b": "tea", "orders": ["1"]}
    ]
    # A device is looked up in another job on the same input.
    look_up(page, "mail").locator(".answer").first.get_by_role("link", name="1").first.click()
    expect(answers.locator(".title")).to_have_text(re.compile("^Device 1 on .*Lookalikes"))

    page.get_by_label("Day", exact=True).select_option(str(DAY))
    expect(page.locator("article").nth(3)).to_contain_text(re.compile("Owners3.*Items3"))
    expect(page.locator("article .badge").last).to_have_text("Switched off")


def test_a_held_back_run_links_to_the_task_that_stages_its_input(page, server, tmp_path):
    server.settings = settings = make_declared_settings(tmp_path)
    publish_sets(settings, "suggestions", make_clustered_sets(count=20))
    with pytest.raises(Refusal):
        compute_and_check(settings, "suggestions", APPS, NEXT_DAY)
    page.goto("/incommon/")
    link = page.locator(".outcome a")
    expect(link).to_have_attribute("href", re.compile(r"/tasks/similar_accounts\.stage$"))
    server.settings = make_declared_settings(tmp_path, jobs={"farms": JOBS["farms"]})
    refresh_page(page)
    expect(link).to_have_count(0)
    expect(page.locator(".outcome")).to_contain_text("Nothing was published")
