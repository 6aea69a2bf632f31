"""Headless Chromium, which is installed from Debian if none is on PATH."""

import contextlib
import os
import shutil

import pytest

from tests.support import debian

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)


def _program():
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextlib.contextmanager
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api", reason="pip install '.[test]'")
    if not _program():
        if os.geteuid() or not shutil.which("apt-get"):
            pytest.skip("Chromium is not on PATH, and installing it takes root and apt-get")
        debian.install(lambda: [] if _program() else ["chromium", "fonts-dejavu-core"])
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_program(), args=_QUIET)
        yield browser
        browser.close()


@contextlib.contextmanager
def opened(browser, path, width=1200):
    """The page at `path`. Fails if it asks for anything else, logs anything or opens a dialog."""
    context = browser.new_context(viewport={"width": width, "height": 900}, offline=True)
    page, events = context.new_page(), []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    try:
        page.goto(path.as_uri())
        yield page
        assert events == [path.as_uri()]
    finally:
        context.close()
