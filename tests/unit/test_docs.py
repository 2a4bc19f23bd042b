"""The manual's generated sections, links and examples."""

import doctest
import re

import pytest

import incommon.api
from tests.support.algorithms import compute_command_rows
from tests.support.manual import CHECKOUT, DDL_FILES, DOCS, SECTIONS, render_ddl, render_page

PAGES = sorted([*CHECKOUT.glob("*.md"), *DOCS.rglob("*.md")])


@pytest.mark.parametrize("name", SECTIONS)
def test_generated_sections_are_current(name):
    assert SECTIONS[name][0].read_text() == render_page(name), "run make docs"


@pytest.mark.parametrize("output_format", DDL_FILES)
def test_the_ddl_of_the_predefined_jobs_is_current(output_format):
    assert DDL_FILES[output_format].read_text() == render_ddl(output_format), "run make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_have_targets(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_readme_shows_the_output_of_its_command(tmp_path):
    log, command, output = re.search(
        r"\$ cat apps.log\n(.*?)\$ incommon (\w+) apps.log\n(.*?)```",
        (CHECKOUT / "README.md").read_text(),
        re.DOTALL,
    ).groups()
    assert compute_command_rows(tmp_path, command, log) == output.splitlines()


def test_the_examples_of_the_python_calls_are_correct():
    result = doctest.testmod(incommon.api, optionflags=doctest.NORMALIZE_WHITESPACE)
    assert result.attempted >= 2 * (len(incommon.__all__) - 1) and not result.failed


def test_the_troubleshooting_page_quotes_existing_messages():
    files = [path for name in ("src", "plugins") for path in (CHECKOUT / name).rglob("*.py")]
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in files))
    page = (DOCS / "how-to/troubleshoot.md").read_text()
    first_cells = " ".join(re.findall(r"(?m)^\| (`[^|]*)", page))
    messages = re.findall(r"`([^`]+)`", first_cells)
    assert messages and [message for message in messages if message not in source] == []
