import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.audit.records import Recorder, ago
from tests.audit.upstream import Upstream
from tests.browser.stores import record_incidents
from tests.console.running import console

expect.set_options(timeout=20_000)

# The variable that names each browser's program, and its default.
PROGRAMS = {"chromium": ("CHROMIUM", "chromium"), "firefox": ("FIREFOX", "firefox-esr")}


@pytest.fixture(scope="session", params=[pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in PROGRAMS])
def browser(request):
    program = shutil.which(os.environ.get(*PROGRAMS[request.param]))
    assert program, f"{request.param} is missing: run tests/browser/setup.sh"
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=program)
        else:
            # This channel drives an unpatched Firefox, over WebDriver BiDi.
            yield playwright.firefox.launch(executable_path=program, channel="moz-firefox")


@pytest.fixture
def page(browser):
    """A script error, a breach of the content security policy or a dialog fails the test."""
    faults = []

    def on_message(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            faults.append(message.text)

    with browser.new_context(timezone_id="Asia/Kolkata", viewport={"width": 1280, "height": 720}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", on_message)
        yield page
    assert faults == []


@pytest.fixture
def upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def start(start_sidecar, upstream):
    return lambda *flags: start_sidecar("--upstream", upstream.server_port, *flags)


@pytest.fixture(scope="session")
def incidents(tmp_path_factory):
    """The URL of a console on a store that no test changes."""
    folder = tmp_path_factory.mktemp("incidents")
    with Recorder(folder) as recorder:
        record_incidents(recorder, ago(seconds=0))
    with console("--data-dir", folder) as url:
        yield url
