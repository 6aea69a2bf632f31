"""The dashboards' queries under promtool, which needs no cluster."""

import yaml

from tests.support import dashboards
from tests.support.promtool import promtool

SERIES = {
    'run_phase{run="small",phase="Succeeded"}': "1 1",
    'run_phase{run="going",phase="Succeeded"}': "0 0",
    'run_max_trials{run="small"}': "100 100",
    'run_max_trials{run="going"}': "100 100",
    'run_max_trials{run="queued"}': "100 100",
    'trials_total{run="small",outcome="Measured"}': "16 16",
    'trials_total{run="going",outcome="Measured"}': "0 25",
    'trials_total{run="going",outcome="Crashed"}': "0 0",
}
EXPECTED = {
    "Progress": {'{run="small"}': 1, '{run="going"}': 0.25, '{run="queued"}': 0},
    "Succeeded": {"{}": 1},
    "Failed": {"{}": 0},
    "Outcomes": {'{outcome="Measured"}': 41},
    "Trials a minute": {'{outcome="Measured"}': 25},
}


def test_the_runs_dashboard_ends_at_the_whole_and_hides_outcomes_that_never_came(tmp_path):
    queries = dashboards.panel_queries()
    checks = [
        {
            "expr": queries[f"isotune / Runs: {title} A"],
            "eval_time": "30s",
            "exp_samples": [{"labels": k, "value": v} for k, v in samples.items()],
        }
        for title, samples in EXPECTED.items()
    ]
    series = [{"series": f"isotune_{k}", "values": v} for k, v in SERIES.items()]
    case = {"interval": "30s", "input_series": series, "promql_expr_test": checks}
    (tmp_path / "cases.yaml").write_text(
        yaml.safe_dump({"evaluation_interval": "30s", "tests": [case]})
    )
    promtool("test", "rules", tmp_path / "cases.yaml")
