"""python -m tests.support.panels OUT"""

import argparse
import sys

import pytest

from tests.support.cluster.client import Cluster
from tests.support.cluster.node_process import NodeProcess
from tests.support.cluster.shell import RigError
from tests.support.panels import BadPanels, draw


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.support.panels",
        description="Draws each dashboard from the test cluster's Prometheus. Exits 1, naming the "
        "panel, if one throws or has no data.",
    )
    parser.add_argument("folder", metavar="OUT", help="the folder for the pictures")
    parser.add_argument("--seconds", type=int, default=600, help="the time range (default 600)")
    parser.add_argument("--end", type=int, help="where the range ends, in Unix time (default now)")
    parser.add_argument("--namespace", default=".*", help="only this namespace's runs")
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    if not (node := NodeProcess.find()):
        sys.exit("the test cluster is not running; start it with `make cluster`")
    try:
        print(*draw(Cluster(node), **vars(arguments)), sep="\n")
    except (BadPanels, RigError, pytest.skip.Exception) as error:
        sys.exit(str(error))


main()
