import contextlib
import os
import shutil

import pytest
from browser.driving import FLAGS, Visit
from playwright.sync_api import expect, sync_playwright
from server.running import running

PATIENCE = 120_000


@pytest.fixture(scope="module")  # Playwright's event loop must be gone before other tests start theirs
def chromium():
    path = shutil.which("chromium")
    if not path:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack):
    return lambda model, **arguments: stack.enter_context(running(model, **{"device": "cpu"} | arguments))


@pytest.fixture
def visit(chromium, stack):
    """Opens a page. The test fails on an error in its console, or a request that leaves the address it was given."""
    visits = []

    def open_page(url, fragment="", *, width=1280, refusals=(), prepare=None):
        context = stack.enter_context(chromium.new_context(viewport={"width": width, "height": 800}))
        context.set_default_timeout(PATIENCE)
        visits.append(Visit(page := context.new_page(), str(url), refusals))
        if prepare:
            prepare(page)
        page.goto(f"{url}{fragment}")
        return page

    yield open_page
    assert [fault for each in visits for fault in each.faults] == []
