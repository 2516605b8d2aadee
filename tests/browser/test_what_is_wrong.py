"""The console says what is wrong."""

import signal

from playwright.sync_api import expect

from tests.audit.records import Recorder, ago
from tests.audit.upstream import TASK_ID, call, finish_task, send
from tests.browser.pages import card, chromium_only, listed, open_view, stat
from tests.console.running import console
from tests.console.traffic import CRASHED, calls
from tests.hub_quick.running import Hub, Sealer
from tests.support import messages as m
from tests.support.valkey import Valkey
from tests.support.wire import Upstream, post


def test_a_stopped_server_is_called_down_though_no_tool_call_failed(page, start_sidecar):
    with Upstream() as server:
        sidecar = start_sidecar("--upstream", server.port)
        for _ in range(30):
            post(sidecar.port, m.call())
        page.goto(sidecar.console_url)
        health = page.get_by_role("region", name="Health")
        expect(health).to_contain_text("Healthy. The 30 requests")
    expect(page.get_by_role("heading", name="Task input ratio")).to_have_count(0)
    expect(page.get_by_role("heading", name="Waiting now")).to_have_count(0)

    for _ in range(6):
        post(sidecar.port, m.initialize())
    expect(health).to_contain_text("Down. 6 requests failed since")
    expect(health).to_contain_text("connection refused. Last traffic at")
    health.get_by_role("link", name="6 requests").click()
    expect(listed(page)).to_have_text(["initialize"] * 6)


def test_tools_are_ranked_by_harm_with_their_main_cause(page, incidents):
    page.goto(f"{incidents}/#/overview?range=15m")
    attention = card(page, "Needs attention")
    expect(attention.locator(".name")).to_have_text(["broken", "unreachable", "locked", "minor_0"])
    expect(attention.locator("li", has_text="locked")).to_contain_text("50 calls: unauthenticated")
    expect(attention.locator("li", has_text="minor_0")).to_contain_text("query is missing in 110 calls")
    expect(attention.locator("li", has_text="locked").locator(".badge")).to_have_text(["98% denied"])
    attention.get_by_role("button", name="Show 6 more").click()
    expect(attention.locator("li").last).to_contain_text("breaking change")
    attention.get_by_role("link", name="98% denied").click()
    expect(page.get_by_role("heading", name="50 calls ended")).to_be_visible()


def test_answers_of_503_count_as_failures_on_a_phone_and_on_the_tools_page(page, incidents):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{incidents}/#/tools")
    expect(page.locator("tr", has_text="unreachable").get_by_text("100%")).to_be_in_viewport()
    page.get_by_role("link", name="unreachable").click()
    expect(stat(page, "Failed")).to_have_text("40")
    expect(page.get_by_role("img", name="Failed ratio").locator("canvas")).to_be_visible()


def test_clients_reach_back_past_the_chosen_range_and_explain_the_handshake(page, incidents):
    page.goto(f"{incidents}/#/overview?range=5m")
    open_view(page, "Clients")
    expect(stat(page, "Need the handshake")).to_have_text("1")
    expect(page.locator(".explanation")).to_contain_text("an initialize request")
    card(page, "early").get_by_role("link", name="1 request").click()
    expect(listed(page)).to_have_text(["initialize"])


def test_with_valkey_a_waiting_task_is_listed_until_another_replica_ends_it(page, upstream, start_sidecar, tmp_path):
    with Valkey() as valkey:
        shared = ("--upstream", upstream.server_port, "--redis-url", valkey.url, "--key", "sesame")
        first, second = (start_sidecar(*shared, "--data-dir", tmp_path / name) for name in "ab")
        call(first, "task")
        send(first, "tasks/get", taskId=TASK_ID)
        for _ in range(120):
            call(first, "other")
        page.goto(f"{first.console_url}/#/calls")
        expect(page.get_by_role("heading", name="120 calls ended, 1 open")).to_be_visible()
        expect(page.locator("tbody tr").first).to_contain_text("waiting for input")
        page.get_by_label("Filter by outcome").select_option("open")
        expect(listed(page)).to_have_text(["task"])

        open_view(page, "Overview")
        expect(card(page, "Waiting now").locator(".name")).to_have_text(["task"])
        finish_task(second)
        expect(stat(page, "Open now")).to_have_text("0")


@chromium_only
def test_the_calls_of_a_dead_sidecar_do_not_wait_for_ever(page, start):
    sidecar = start()
    call(sidecar, "task")
    with console("--data-dir", sidecar.data_dir) as url:
        page.goto(f"{url}/#/overview")
        expect(stat(page, "Open now")).to_have_text("1")
        sidecar.stop(signal.SIGKILL)
        expect(stat(page, "Open now")).to_have_text("0")
        page.get_by_role("link", name="1 with no ending").click()
        expect(page.locator("tbody tr")).to_contain_text("its sidecar stopped")


@chromium_only
def test_with_several_servers_the_first_page_has_them_all_worst_first(page, tmp_path):
    with Recorder(tmp_path, "one", "fine") as fine, Recorder(tmp_path, "two", "troubled") as troubled:
        calls(fine, 50)
        calls(troubled, 10, CRASHED, ago(minutes=1))
        calls(troubled, 20)
    with console("--data-dir", tmp_path) as url:
        page.goto(url)
        expect(listed(page)).to_have_text(["troubled", "fine"])
        expect(page.locator("tbody .badge")).to_have_text(["Failing", "Healthy"])
        page.get_by_role("link", name="fine").click()
        expect(stat(page, "Tool calls")).to_have_text("50")


@chromium_only
def test_on_a_hub_a_sidecar_that_went_silent_is_named(page, tmp_path):
    with Hub("--silent-after", "1s", data_dir=tmp_path) as hub:
        hub.send(Sealer("pod-7").emit("sidecar.started").calls(3).lines, instance="pod-7")
        page.goto(hub.console_url)
        expect(stat(page, "Tool calls")).to_have_text("3")
        expect(page.locator("#content .banner")).to_contain_text("pod-7 of shop has gone silent. Its record ends at")
