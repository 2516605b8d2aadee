"""Parts of the page that many tests look at."""

import pytest

# For tests of what the server says, where a second browser would add time and prove nothing more.
chromium_only = pytest.mark.parametrize(
    "browser", [pytest.param("chromium", marks=pytest.mark.xdist_group("chromium"))], indirect=True, scope="session"
)


def stat(page, label):
    return page.locator(".stat").filter(has=page.get_by_text(label, exact=True)).locator("strong")


def card(page, title):
    return page.locator(".card").filter(has=page.get_by_role("heading", name=title))


def listed(page):
    """The first name in each row of the table."""
    return page.locator("tbody .name")


def freshness(page):
    return page.locator("#freshness")


def open_view(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def search(page, text):
    page.get_by_label("Find any id").fill(text)
    page.keyboard.press("Enter")
