"""Asks Prometheus for a dashboard's data, and names the series as Grafana's data source does."""

import json
import math
import re
import urllib.parse

from tests.support import dashboards
from tests.support.cluster import layout
from tests.support.cluster.shell import CommandFailed, RigError, run

SCRAPE_SECONDS = 2
MOST_POINTS = 600


def answered(cluster, board, start, end, chosen):
    """The dashboard, with `series` in each of its panels' targets."""
    step = max(SCRAPE_SECONDS, math.ceil((end - start) / MOST_POINTS))

    def series(panel, target):
        query = dashboards.filled(target["expr"], **chosen)
        try:
            if target["instant"]:
                found = _ask(cluster, "query", query=query, time=end)
            else:
                found = _ask(cluster, "query_range", query=query, start=start, end=end, step=step)
        except CommandFailed as error:
            raise RigError(f"{board['title']}: {panel['title']}: {error}") from error
        return [_series(each, target["legendFormat"], step) for each in found]

    panels = [
        panel | {"targets": [each | {"series": series(panel, each)} for each in panel["targets"]]}
        for panel in board["panels"]
    ]
    return board | {"panels": panels}


def _ask(cluster, path, **parameters):
    url = f"{layout.PROMETHEUS_ADDRESS}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
    answer = run(*cluster.node.enter("net"), "busybox", "wget", "-Y", "off", "-qO-", url)
    return json.loads(answer.stdout)["data"]["result"]


def _series(result, legend, step):
    labels, points = result["metric"], result.get("values") or [result["value"]]
    return {
        "name": re.sub(r"{{\s*(\w+)\s*}}", lambda match: labels.get(match[1], ""), legend),
        "labels": labels,
        "interval": 1000 * step,
        "times": [1000 * time for time, _ in points],
        "values": [float(text) if math.isfinite(float(text)) else None for _, text in points],
    }
