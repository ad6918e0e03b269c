import pytest
from playwright.sync_api import sync_playwright

from tests.outside import program


@pytest.fixture(scope="module")
def browser():
    # By module, since Playwright keeps an event loop running that asyncio's tests would meet.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    """A wall screen whose timers a test can wind on. A script or policy error fails the test."""
    context = browser.new_context(viewport={"width": 1920, "height": 1080})
    page, errors = context.new_page(), []
    page.clock.install()
    page.on("pageerror", errors.append)
    page.on("console", lambda said: "Content Security" in said.text and errors.append(said.text))
    yield page
    context.close()
    assert not errors
