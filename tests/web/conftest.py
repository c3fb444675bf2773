import pytest
from browser_helpers import launch_chromium
from playwright.sync_api import expect

expect.set_options(timeout=15_000)  # the page polls once a second, and the machine may be busy


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as started:
        yield started


@pytest.fixture
def context(browser):
    """A browser profile. The test fails if a page raises or requests another host."""
    errors = []
    with browser.new_context(viewport={"width": 900, "height": 700}) as context:
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda r: "//127.0.0.1:" in r.url or errors.append(r.url))
        yield context
    assert not errors
