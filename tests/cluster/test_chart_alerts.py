"""The chart's alerts under promtool, which needs no cluster."""

import re
from pathlib import Path

import yaml

from isotune.metrics.collector import Metrics
from tests.support.cluster import layout
from tests.support.promtool import promtool

RULES = layout.CHART / "files/alerts.yaml"
CASES = Path(__file__).with_name("alert_cases.yaml")
[GROUP] = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = {rule["alert"] for rule in GROUP["rules"]}


def test_each_alert_fires_when_it_should_and_not_otherwise():
    promtool("check", "rules", RULES)
    promtool("test", "rules", CASES)
    tests = yaml.safe_load(CASES.read_text())["tests"]
    tried = {(e["alertname"], "exp_alerts" in e) for t in tests for e in t["alert_rule_test"]}
    assert tried == {(alert, fires) for alert in ALERTS for fires in (True, False)}


def test_alerts_use_only_metrics_that_exist():
    families = Metrics(int).registry.collect()
    known = {each.name + "_total" * (each.type == "counter") for each in families}
    assert set(re.findall(r"isotune_\w+", RULES.read_text())) <= known


def test_each_alert_has_its_remedy_in_the_docs():
    page = (layout.REPOSITORY / "docs/tasks/operate-a-cluster.md").read_text()
    assert set(re.findall(r"^\| `(Isotune\w+)`", page, re.MULTILINE)) == ALERTS
