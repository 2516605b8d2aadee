"""Text from traffic stays text, odd names break no view, and the token stays out of the URL."""

from playwright.sync_api import expect

from tests.audit.records import BAD_INPUT, Recorder, ago
from tests.audit.upstream import call
from tests.browser.pages import chromium_only, open_view
from tests.console.running import console

MARKUP = "<img src=x onerror=alert(1)>"


def test_markup_from_traffic_is_shown_as_text(page, start):
    sidecar = start("--capture", "all", "--subject-header", "X-User")
    call(sidecar, "tool", {"X-User": f"user{MARKUP}"}, name=f"value{MARKUP}")
    page.goto(f"{sidecar.console_url}/#/calls")
    expect(page.get_by_text(f"user{MARKUP}")).to_be_visible()
    page.get_by_role("link", name="tool", exact=True).click()
    for prefix in ("value", "user"):
        expect(page.locator("main")).to_contain_text(f"{prefix}{MARKUP}")
    expect(page.locator("main img")).to_have_count(0)


def test_every_view_fits_a_narrow_window_with_odd_names(page, tmp_path):
    odd = f"a/b?c=%&d+{MARKUP}" + "x" * 100
    names = {"tool": odd, "client": "__proto__", "tenant": odd, "subject": odd, "run_id": odd}
    with Recorder(tmp_path, server=odd) as recorder:
        recorder.call(time=ago(minutes=3), protocol_version="2025-11-25", release=f"1{odd}", **names)
        changes = [{"path": odd, "kind": "type_changed", "breaking": True, "before": "<b>old", "after": "<i>new"}]
        recorder.emit("tool.changed", ago(minutes=2), tool=odd, changes=changes, breaking=True)
        error = {"violations": [{"path": odd, "keyword": "required"}], "error_ref": "abc", "error_summary": odd}
        rejected = recorder.call(BAD_INPUT | error, ago(minutes=1), release=f"2{odd}", **names)
    page.set_viewport_size({"width": 360, "height": 700})

    def shows(text):
        expect(page.locator("#content")).to_contain_text(text)
        expect(page.locator("main img")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    with console("--data-dir", tmp_path) as url:
        page.goto(url)
        shows("50% bad input")
        page.get_by_role("link", name=odd).click()
        shows("<b>old")
        for view, text in (
            ("Calls", "2 calls ended"),
            ("Errors", "make one group"),
            ("Tools", "50% rejected"),
            ("Releases", "too few calls"),
            ("Runs", "1 run"),
            ("Usage", "By tenant"),
            ("Clients", "__proto__"),
        ):
            open_view(page, view)
            shows(text)
        page.goto(f"{url}/#/errors/abc")
        shows("Too few to compare")
        page.goto(f"{url}/#/trace/{rejected['trace_id']}")
        shows(f"{odd} is missing")


@chromium_only
def test_a_sidecar_without_a_store_says_so(page, start):
    page.goto(start("--store", "off").console_url)
    expect(page.get_by_role("alert")).to_contain_text("--store off")


def test_a_token_is_asked_for_once_and_never_put_in_the_url(page, tmp_path):
    with console("--data-dir", tmp_path, "--console-token", "sesame") as url:
        page.goto(url)
        for token, answer in (("wrong", "That token was refused."), ("sesame", "No traffic yet")):
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(answer)).to_be_visible()
        page.reload()
        expect(page.get_by_text("No traffic yet")).to_be_visible()
        assert "sesame" not in page.url
