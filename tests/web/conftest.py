import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

from browsing import wait_until_idle

CHROMIUM_NAMES = ("chromium", "chromium-browser", "google-chrome")
STARTUP_TIMEOUT_SECONDS = 120


@contextmanager
def run_server(*options, **popen_options):
    command = [sys.executable, "-m", "mattekit", "serve", "--port", "0", *map(str, options)]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **popen_options) as process,
        ThreadPoolExecutor(1) as executor,
    ):
        try:
            first_line = executor.submit(process.stdout.readline).result(STARTUP_TIMEOUT_SECONDS)
            assert first_line, "mattekit serve exited without printing its address"
            yield first_line.strip()
        finally:
            process.kill()  # After SIGTERM, the server would wait for unfinished requests.


@pytest.fixture(scope="session")
def serving():
    """A context manager that runs `mattekit serve` with given options and yields its address."""
    return run_server


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None),
            args=["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )


@pytest.fixture
def page(browser, address):
    """The page at `address`. A script error or a request to another host fails the test."""
    errors = []
    context = browser.new_context(viewport={"width": 1200, "height": 800})
    context.on("weberror", lambda event: errors.append(event.error))
    context.on("request", lambda request: address in request.url or errors.append(request.url))
    page = context.new_page()
    page.goto(address)
    wait_until_idle(page)
    yield page
    context.close()
    assert not errors
