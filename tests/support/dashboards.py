"""The chart's dashboards, and their queries as Grafana would send them."""

import json
import math
import re
from string import Template

from tests.support.runs import REPOSITORY

FILES = sorted((REPOSITORY / "charts/isotune/files/dashboards").glob("*.json"))
BOARDS = [json.loads(path.read_text()) for path in FILES]
OF_TABLES = "isotune_table_"


def filled(query, **chosen):
    """A variable that is not chosen has its first value, All."""
    variables = [each for board in BOARDS for each in board["templating"]["list"]]
    everything = {each["name"]: each["allValue"] for each in variables if "allValue" in each}
    return Template(query).substitute(everything | chosen, __rate_interval="1m")


def panel_queries(**chosen):
    return {
        f"{board['title']}: {panel['title']} {target['refId']}": filled(target["expr"], **chosen)
        for board in BOARDS
        for panel in board["panels"]
        for target in panel["targets"]
    }


def variable_queries(**chosen):
    """Each has a result for each value that its variable would offer."""
    found = {}
    for board in BOARDS:
        for variable in board["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            query = f"count by ({label}) ({series}) unless on ({label}) vector(0)"
            found[f"{board['title']}: ${variable['name']}"] = filled(query, **chosen)
    return found


def await_data(cluster, queries):
    empty = dict(queries)
    assert empty

    def all_answered():
        for title, query in list(empty.items()):
            if any(math.isfinite(float(each["value"][1])) for each in cluster.prometheus(query)):
                del empty[title]
        assert not empty, list(empty)
        return True

    cluster.eventually(all_answered)
