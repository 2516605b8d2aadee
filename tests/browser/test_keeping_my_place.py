"""Typing, scrolling, time and ids."""

import hashlib
import re
from urllib.parse import parse_qs

from playwright.sync_api import expect

from tests.audit.upstream import TASK_ID, call, finish_task, send
from tests.browser.pages import card, freshness, listed, search
from tests.browser.stores import TRACE


def parameters(page):
    return {name: values[0] for name, values in parse_qs(page.url.partition("?")[2]).items()}


def test_filters_can_be_typed_one_after_another_and_suggest_their_values(page, incidents):
    page.goto(f"{incidents}/#/calls?range=1h")
    page.get_by_label("Filter by tenant").focus()
    expect(page.locator("#values-tenant option")).to_have_count(2)
    assert page.locator("#values-tenant option").evaluate_all("all => all.map(each => each.value)") == [
        "acme",
        "initech",
    ]
    page.keyboard.type("initech")
    page.keyboard.press("Tab")
    page.keyboard.type("user-12", delay=120)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="1 call ended")).to_be_visible()
    page.reload()
    expect(page.get_by_label("Filter by subject")).to_have_value("user-12")
    page.go_back()
    expect(page.get_by_label("Filter by subject")).to_have_value("")
    expect(page.get_by_role("heading", name="30 calls ended")).to_be_visible()


def test_back_and_reload_return_to_the_same_row(page, incidents):
    page.goto(f"{incidents}/#/calls?range=1h&tool=step")
    row = page.locator("tr", has_text="step-80")
    row.scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    assert position > 1000
    row.get_by_role("link").first.press("Enter")
    expect(page.get_by_role("heading", name="Waterfall")).to_be_in_viewport()
    expect(page.locator("main")).to_be_focused()
    for action in (page.go_back, page.reload):
        action()
        expect(row).to_be_in_viewport()
        assert abs(page.evaluate("scrollY") - position) < 2
    page.get_by_role("link", name="Older calls").click()
    expect(page.locator("tbody tr").first).to_contain_text("step-49")
    expect(page.locator("tbody tr").first).to_be_in_viewport()


def test_a_typed_time_and_a_drag_choose_the_period(page, incidents):
    page.goto(f"{incidents}/#/calls?range=1h&tool=tick")
    moment = page.locator("tr", has_text="user-20").locator("time").inner_text()[-8:]
    page.get_by_label("Go to a time").fill(moment)
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr").first).to_contain_text("user-20")
    expect(freshness(page)).to_contain_text(moment)

    page.goto(f"{incidents}/#/overview?range=1h")
    plot = page.get_by_role("img", name="Server time").locator(".u-over")
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.25, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + 40, steps=3)
    page.mouse.up()
    expect(freshness(page)).to_contain_text("Paused at")
    amount, unit = re.fullmatch(r"(\d+)(s|m)", parameters(page)["range"]).groups()
    assert 14 * 60 < int(amount) * {"s": 1, "m": 60}[unit] < 16 * 60
    assert 29 < (page.evaluate("Date.now()") - int(parameters(page)["until"])) / 60_000 < 32


def test_a_traceparent_opens_the_call_that_it_names_with_its_details_in_sight(page, incidents):
    page.goto(incidents)
    for span, subject in ((f"a{120:015x}", "step-120"), (f"b{70:015x}", "step-70")):
        search(page, f"00-{TRACE}-{span}-01")
        expect(card(page, "Who called").get_by_text(subject, exact=True)).to_be_in_viewport()
        expect(page.locator("a.lane[aria-current]")).to_be_in_viewport()
    page.reload()
    page.locator("a.lane[aria-current]").press("ArrowDown")
    expect(card(page, "Who called").get_by_text("step-71")).to_be_in_viewport()
    search(page, "run_id=long")
    expect(page.get_by_role("heading", name="Run long")).to_be_visible()


def test_a_task_id_leads_to_its_waterfall_and_never_stays_in_the_url(page, start):
    sidecar = start("--trace-url", "https://traces.example/t/{trace_id}")
    call(sidecar, "first")
    page.goto(f"{sidecar.console_url}/#/trace/{TASK_ID}")
    expect(page.get_by_text("No event has that id")).to_be_visible()
    expect(page).to_have_url(f"{sidecar.console_url}/#/trace")

    call(sidecar, "task", service="checkout")
    send(sidecar, "tasks/get", taskId=TASK_ID)
    finish_task(sidecar)
    expect(page.locator("a.lane")).to_contain_text("success")
    parts = ["Server time", "Waiting for input", "tasks/get · 2 requests", "tasks/update · 1 request"]
    expect(page.locator(".lane.part .label")).to_have_text(parts)
    expect(page.get_by_text("string(8)")).to_be_visible()
    trace_id = sidecar.wait_for("tool.started", tool="task")[0]["trace_id"]
    expect(page.get_by_role("link", name="Open trace")).to_have_attribute(
        "href", f"https://traces.example/t/{trace_id}"
    )
    expect(page).to_have_url(f"{sidecar.console_url}/#/trace/{hashlib.sha256(TASK_ID.encode()).hexdigest()[:16]}")
    page.keyboard.press("/")
    expect(page.get_by_label("Find any id")).to_be_focused()


def test_a_damaged_link_is_explained(page, incidents):
    page.goto(f"{incidents}/#/calls?tool=tick&until=17990&range=1x")
    expect(page.get_by_role("alert")).to_contain_text("is ignored: until=17990, range=1x")
    expect(listed(page).first).to_have_text("tick")
    page.goto(f"{incidents}/#/calls?state=ope")
    page.get_by_role("link", name="Open this view without its filters").click()
    expect(listed(page)).to_have_count(100)
    page.goto(f"{incidents}/#/tools/%E0%A4")
    expect(page.get_by_text("No server has listed this tool")).to_be_visible()
    page.goto(f"{incidents}/#/overv")
    expect(page.get_by_text("There is no such page")).to_be_visible()
