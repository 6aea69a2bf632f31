"""Draws the chart's dashboards with Grafana's own components, from the cluster's Prometheus.

It shows units, legends and layout. Grafana's server is absent, so its loader, its variables and its
Prometheus data source go unchecked.
"""

import time
from pathlib import Path

from tests.support import browser, dashboards
from tests.support.panels import bundle, queries

WIDTH = 1400


class BadPanels(AssertionError):
    """The message has a line for each panel that threw or had no data."""


def draw(cluster, folder, seconds=600, end=None, **chosen):
    """Writes `<dashboard's UID>.png` for each dashboard, and returns the paths.

    The pictures span the `seconds` before `end`, which is Unix time and by default now. `chosen`
    sets variables, as in `namespace="mine"`. For every panel to have data, a run on a GPU with a
    baseline and a run with `spec.problems` must both exist at `end`. If it raises `BadPanels`, the
    pictures have still been written.
    """
    end = int(end or time.time())
    start = end - seconds
    # Before anything slow, so that a failure to reach Prometheus comes at once.
    boards = [queries.answered(cluster, each, start, end, chosen) for each in dashboards.BOARDS]
    page_file = bundle.build()
    Path(folder).mkdir(parents=True, exist_ok=True)
    pictures, faults = [], []
    with browser.chromium() as chromium:
        for board in boards:
            pictures.append(Path(folder) / f"{board['uid']}.png")
            found = _picture(chromium, page_file, [board, start, end, WIDTH], pictures[-1])
            faults += [f"{board['title']}: {each}" for each in found]
    if faults:
        raise BadPanels("\n".join(faults))
    return pictures


def _picture(chromium, page_file, arguments, path):
    """Returns what went wrong in the panels."""
    page, errors = chromium.new_page(viewport={"width": WIDTH, "height": 200}, offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.goto(page_file.as_uri())
    assert not errors, errors
    faults = page.evaluate("(given) => draw(...given)", arguments)
    page.locator("main").screenshot(path=path)
    page.close()
    return faults + errors
