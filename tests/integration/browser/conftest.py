import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from incommon.config_loader import make_settings
from tests.support.browser import TIMEOUT_MS, open_monitored_tab, serve_standalone_page


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        arguments = ["--disable-gpu", "--no-proxy-server", only_loopback]
        yield playwright.chromium.launch(executable_path=executable, args=arguments)


@pytest.fixture(scope="module")
def server():
    with serve_standalone_page() as server:
        yield server


@pytest.fixture
def settings(server, tmp_path):
    server.settings, server.runs = make_settings(root=str(tmp_path), method="exact"), {}
    return server.settings


@pytest.fixture
def page(browser, server, settings):
    context = browser.new_context(base_url=server.url, viewport={"width": 1400, "height": 900})
    with context, open_monitored_tab(context, server.url) as page:
        yield page
