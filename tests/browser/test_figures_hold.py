"""One thing has one figure, and a link to a moment shows that moment for good."""

import re
from datetime import timedelta

from playwright.sync_api import expect

from tests.audit.records import SUCCESS, Recorder, ago
from tests.audit.upstream import TASK_ID, call, send
from tests.browser.pages import card, chromium_only, freshness, listed, open_view, stat
from tests.console.running import console
from tests.console.traffic import calls


@chromium_only
def test_a_task_that_was_answered_and_left_has_one_server_time(page, start):
    sidecar = start("--abandon-after", "2s", "--only-replica", "on")
    call(sidecar, "task")
    send(sidecar, "tasks/get", taskId=TASK_ID)
    send(sidecar, "tasks/update", taskId=TASK_ID, inputResponses={"sure": {"action": "accept"}})
    (ending,) = sidecar.wait_for("tool.abandoned")
    page.goto(f"{sidecar.console_url}/#/trace/{ending['call_id']}")
    expect(page.locator("a.lane")).to_contain_text("abandoned")

    above = stat(page, "Server time").inner_text()
    value, unit = above.split()
    assert abs(float(value) * {"ms": 1, "s": 1000}[unit] - ending["server_ms"]) <= 0.01 * ending["server_ms"] + 0.01
    expect(page.locator(".lane.part", has_text="Server time").locator(".took")).to_have_text(above)
    expect(page.locator("dt:text-is('Server time') + dd").last).to_have_text(above)


def test_a_paused_link_shows_the_same_after_the_store_has_aged(page, tmp_path):
    with Recorder(tmp_path) as recorder:
        calls(recorder, 404, time=ago(seconds=20))
        waiting = recorder.start(ago(seconds=10), tool="patient")
        recorder.emit("tool.input_required", ago(seconds=9), **waiting)
        with console("--data-dir", tmp_path) as url:
            page.goto(url)
            expect(stat(page, "Tool calls")).to_have_text("405")
            page.get_by_role("button", name="Pause").click()
            expect(page.get_by_role("button", name="Resume")).to_be_focused()
            expect(page.locator("#period")).to_contain_text(
                re.compile(r"\d{4}, \d\d:\d\d:\d\d .+ UTC\+05:30 . the record starts")
            )
            period = page.locator("#period").inner_text()
            link = page.url.removeprefix(url)

        # Enough follows, in the same minute and over two days, for the store to sum up the time around the pause.
        recorder.emit(**waiting | SUCCESS)
        calls(recorder, 1200, time=ago(seconds=0), tool="later")
        for hours in (1, 12, 48):
            calls(recorder, 10, time=ago(seconds=0) + timedelta(hours=hours), tool="later")

    with console("--data-dir", tmp_path) as url:
        page.goto(url + link)
        expect(stat(page, "Tool calls")).to_have_text("405")
        expect(page.locator("#period")).to_have_text(period)
        expect(card(page, "Waiting then").locator(".name")).to_have_text(["patient"])
        page.get_by_role("link", name="patient").click()
        expect(page.locator("a.lane")).to_contain_text("waiting for input")
        open_view(page, "Tools")
        expect(listed(page)).to_have_text(["search", "patient"])
        expect(freshness(page)).to_contain_text("Paused at")
        page.get_by_role("button", name="Resume").click()
        expect(listed(page)).to_have_text(["later", "search", "patient"])
