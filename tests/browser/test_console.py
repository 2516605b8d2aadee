"""The console in a real browser."""

import hashlib
import re

from playwright.sync_api import expect

from tests.audit.records import BAD_INPUT, Recorder, ago
from tests.audit.upstream import TASK_ID, call, finish_task, send
from tests.console.running import console

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_pasted_task_id_leads_to_its_waterfall_by_keyboard(page, start):
    sidecar = start("--trace-url", "https://traces.example/t/{trace_id}")
    call(sidecar, "task", service="checkout")
    send(sidecar, "tasks/get", taskId=TASK_ID)
    page.goto(sidecar.console_url)
    expect(page.get_by_text("waiting for input", exact=True)).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.insert_text(f" {TASK_ID} ")
    page.keyboard.press("Enter")
    expect(page.locator("a.lane")).to_contain_text("waiting for input")
    finish_task(sidecar)
    expect(page.locator("a.lane")).to_contain_text("success")
    expect(page.locator(".lane.part .label")).to_have_text(
        [
            "Server",
            "Task working",
            "Waiting for input",
            "Task working",
            "tasks/get · 2 requests",
            "tasks/update · 1 request",
        ]
    )
    expect(page.get_by_text("string(8)")).to_be_visible()
    trace_id = sidecar.wait_for("tool.started")[0]["trace_id"]
    expect(page.get_by_role("link", name="Open trace")).to_have_attribute(
        "href", f"https://traces.example/t/{trace_id}"
    )
    assert page.url.endswith(f"#/trace/{hashlib.sha256(TASK_ID.encode()).hexdigest()[:16]}")
    page.reload()
    expect(page.locator("a.lane")).to_contain_text("success")


def test_a_new_call_appears_live_unless_the_list_is_paused(page, start):
    sidecar = start()
    page.goto(f"{sidecar.console_url}/#/calls")
    expect(page.get_by_text("mcp-sidecar demo")).to_be_visible()
    tools = page.locator("tbody .name")
    call(sidecar, "first")
    expect(tools).to_have_text(["first"])
    page.get_by_role("link", name="first").focus()
    call(sidecar, "second")
    expect(tools).to_have_text(["second", "first"])
    expect(page.get_by_role("link", name="first")).to_be_focused()

    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Resume")).to_be_focused()
    paused = page.url
    call(sidecar, "third")
    page.get_by_role("button", name="Resume").click()
    expect(tools).to_have_text(["third", "second", "first"])
    page.goto(paused)
    expect(tools).to_have_text(["second", "first"])

    page.get_by_label("Filter by tool").fill("first")
    page.keyboard.press("Enter")
    expect(tools).to_have_text(["first"])
    page.reload()
    expect(page.get_by_label("Filter by tool")).to_have_value("first")

    page.get_by_role("link", name="first").press("Enter")
    expect(page.get_by_role("heading", name="Waterfall")).to_be_visible()
    expect(page.locator("main")).to_be_focused()


def test_a_sidecar_without_a_store_says_so_and_does_not_wait_for_traffic(page, start):
    page.goto(start("--store", "off").console_url)
    expect(page.get_by_role("alert")).to_contain_text("--store off")


def test_markup_from_traffic_is_shown_as_text(page, start):
    sidecar = start("--capture", "all", "--subject-header", "X-User")
    call(sidecar, f"tool{MARKUP}", {"X-User": f"user{MARKUP}"}, **{f"name{MARKUP}": f"value{MARKUP}"})
    page.goto(f"{sidecar.console_url}/#/calls")
    expect(page.get_by_text(f"user{MARKUP}")).to_be_visible()
    page.get_by_role("link", name=f"tool{MARKUP}").click()
    expect(page.get_by_role("heading", name="Waterfall")).to_be_visible()
    for prefix in ("tool", "user", "name", "value"):
        expect(page.locator("main")).to_contain_text(f"{prefix}{MARKUP}")
    expect(page.locator("main img")).to_have_count(0)
    page.get_by_role("heading").get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Tool tool{MARKUP}")
    expect(page.get_by_text("No change has been seen.")).to_be_visible()


def test_every_view_works_in_a_narrow_dark_window_with_odd_names(page, tmp_path):
    tool, client = f"a/b?c=%&d+{MARKUP}" + "x" * 100, "__proto__"
    with Recorder(tmp_path) as recorder:
        recorder.call(time=ago(minutes=3), tool=tool, client=client, protocol_version="2025-11-25")
        changes = [
            {"path": MARKUP, "kind": "description_changed", "breaking": True, "before": "<b>old", "after": "<i>new"}
        ]
        recorder.emit("tool.changed", ago(minutes=2), tool=tool, changes=changes, breaking=True)
        ending = BAD_INPUT | {"violations": [{"path": MARKUP, "keyword": "required"}]}
        rejected = recorder.call(ending, ago(minutes=1), tool=tool, client=client, run_id="r" * 100)
        recorder.emit("compat.finding", kind="deprecated_feature", client=client)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")

    def shows(text):
        expect(page.locator("#content")).to_contain_text(text)
        expect(page.locator("main img")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    with console("--data-dir", tmp_path) as url:
        page.goto(url)
        shows("1 of 2 calls refused")
        expect(page.locator("canvas")).to_have_count(4)
        page.get_by_role("img", name="Calls by outcome").hover()
        expect(page.locator(".tip:visible")).to_contain_text("Bad input")
        page.get_by_role("link", name=tool).click()
        shows(re.compile("<b>old.*<i>new.*before0%.*after100%"))
        for view, text in (("Tools", "50%"), ("Clients", "deprecated feature"), ("Calls", "invalid input")):
            page.get_by_role("navigation").get_by_role("link", name=view).click()
            shows(text)
        page.goto(f"{url}/#/tools")
        expect(page.locator("tbody .badge:visible", has_text="breaking")).to_have_count(1)
        page.get_by_role("link", name=tool).click()
        page.get_by_role("link", name="invalid arguments").click()
        expect(page.get_by_label("Filter by reason")).to_have_value("invalid_arguments")
        expect(page.locator("tbody .badge")).to_have_text(["invalid input"])
        page.goto(f"{url}/#/trace/{rejected['trace_id']}")
        shows(f"{MARKUP} is missing")
        page.goto(f"{url}/#/trace/nothing")
        shows("No event has that id")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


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
