import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.audit.upstream import Upstream

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "Chromium is missing: run tests/browser/setup.sh"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A script error, a breach of the content security policy or a dialog fails the test."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on(
            "console", lambda m: m.type == "error" and "Failed to load resource" not in m.text and faults.append(m.text)
        )
        yield page
    assert faults == []


@pytest.fixture
def start(start_sidecar):
    with Upstream() as upstream:
        yield lambda *flags: start_sidecar("--upstream", upstream.server_port, *flags)
