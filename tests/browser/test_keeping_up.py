"""The page keeps up, and says when it does not."""

import re
import signal

from playwright.sync_api import expect

from tests.audit.upstream import call
from tests.browser.pages import chromium_only, freshness, listed
from tests.console.running import console


def test_rows_keep_still_under_a_pointer_or_a_selection_and_the_page_says_so(page, start):
    sidecar = start()
    page.goto(f"{sidecar.console_url}/#/calls")
    expect(page.get_by_text("No traffic yet")).to_be_visible()
    call(sidecar, "first")
    expect(listed(page)).to_have_text(["first"])
    page.get_by_role("link", name="first").focus()

    page.get_by_role("link", name="first").hover()
    call(sidecar, "second")
    expect(freshness(page)).to_contain_text(re.compile(r"Held, ([4-9]|\d\d)"))
    expect(listed(page)).to_have_text(["first"])
    page.mouse.move(5, 5)
    expect(listed(page)).to_have_text(["second", "first"])
    expect(page.get_by_role("link", name="first")).to_be_focused()
    expect(freshness(page)).to_have_text("Live")

    listed(page).first.select_text()
    expect(freshness(page)).to_contain_text("Held")


@chromium_only
def test_a_sidecar_that_hangs_or_stops_is_never_live(page, start):
    sidecar = start()
    call(sidecar, "first")
    page.goto(f"{sidecar.console_url}/#/calls")
    expect(listed(page)).to_have_text(["first"])

    sidecar.process.send_signal(signal.SIGSTOP)
    try:
        expect(freshness(page)).to_have_text("Sidecar stalled")
    finally:
        sidecar.process.send_signal(signal.SIGCONT)
    expect(freshness(page)).to_have_text("Live")

    sidecar.stop()
    expect(freshness(page)).to_contain_text("Stale")
    expect(page.get_by_role("alert")).to_contain_text("does not answer. What you see is from")
    expect(listed(page)).to_have_text(["first"])


def test_a_query_that_hangs_makes_the_page_stale_and_it_is_live_again_soon_after(page, incidents):
    page.goto(f"{incidents}/#/errors")
    expect(freshness(page)).to_have_text("Live")
    # The next answer is held back until the test lets it go.
    page.evaluate(
        """() => {
            const real = fetch;
            const released = new Promise((resolve) => (window.release = resolve));
            window.fetch = (...request) => released.then(() => real(...request));
        }"""
    )
    expect(freshness(page)).to_contain_text("Stale")
    page.evaluate("release()")
    expect(freshness(page)).to_have_text("Live", timeout=8000)


def test_with_one_source_down_the_other_is_shown_and_the_first_is_named(page, incidents, start):
    other = start()
    call(other, "broken")
    with console("--from", incidents, "--from", other.console_url) as merged:
        page.goto(f"{merged}/#/calls?tool=broken")
        expect(page.get_by_role("heading", name="101 calls ended")).to_be_visible()
        other.stop()
        expect(page.get_by_role("alert")).to_contain_text(f"{other.console_url} is down")
        expect(page.get_by_role("heading", name="100 calls ended")).to_be_visible()
        expect(freshness(page)).to_have_text("Partly live")
