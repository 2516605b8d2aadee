"""Errors, releases, runs and usage. Each figure leads to its calls."""

from playwright.sync_api import expect

from tests.browser.pages import card, chromium_only, listed, open_view


def expect_calls(page, count):
    expect(page.get_by_role("heading", name=f"{count} calls ended")).to_be_visible()


def test_a_bad_release_leads_to_its_new_error_and_what_those_calls_share(page, incidents):
    page.goto(f"{incidents}/#/releases")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("2.0 is worse than 1.0, in paged.")
    card(page, "Side by side").locator("tr", has_text="paged").get_by_role("link", name="40%").click()
    expect_calls(page, 40)
    page.go_back()
    page.get_by_role("link", name="KeyError: <value>").click()
    expect(card(page, "have in common")).to_contain_text("They have the argument cursor")
    open_view(page, "Errors")
    page.locator("tr", has_text="KeyError").get_by_role("link", name="40").click()
    expect_calls(page, 40)


@chromium_only
def test_a_violation_and_a_finding_lead_to_their_calls(page, incidents):
    page.goto(f"{incidents}/#/tools/minor_0")
    card(page, "Rejections by argument").get_by_role("link", name="query is missing").click()
    expect_calls(page, 110)
    page.goto(f"{incidents}/#/clients")
    card(page, "painter").get_by_role("link", name="2 times").click()
    expect(listed(page)).to_have_text(["draw", "draw"])
    listed(page).first.click()
    expect(card(page, "Decision and result")).to_contain_text("first content not text some clients render this")


def test_a_loop_comes_first_among_runs_and_usage_can_be_regrouped(page, incidents):
    page.goto(f"{incidents}/#/runs?range=24h")
    first = page.locator("tbody tr").first
    expect(first).to_contain_text("loop step, 49 repeats")
    first.get_by_role("link", name="150").click()
    expect_calls(page, 150)

    open_view(page, "Usage")
    expect(listed(page)).to_have_text(["no tenant", "acme", "initech"])
    page.get_by_role("group", name="Group by").get_by_role("link", name="Tool").click()
    expect(listed(page).first).to_have_text("minor_0")
    page.get_by_role("button", name="Failed").click()
    expect(listed(page).first).to_have_text("broken")
    listed(page).first.click()
    expect_calls(page, 100)
