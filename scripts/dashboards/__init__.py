"""The chart's Grafana dashboards, made with Grafana's Foundation SDK."""

import json
import warnings

from grafana_foundation_sdk.cog.encoder import JSONEncoder

with warnings.catch_warnings():
    # The SDK urges its second schema, which older releases of Grafana can't load.
    warnings.filterwarnings("ignore", "Prefer using dashboardv2", DeprecationWarning)
    from scripts.dashboards import devices, operator, runs


def by_file_name() -> dict[str, str]:
    """Grafana's sidecar puts the files of every chart in one folder, so each is named by UID."""
    built = [each.dashboard().build() for each in (runs, devices, operator)]
    return {
        f"{each.uid}.json": json.dumps(each, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"
        for each in built
    }
