"""The chart from an OCI registry, and over a released one."""

import pytest

from tests.support import releases
from tests.support.cluster import images, layout, lifecycle
from tests.support.cluster.layout import RELEASE, RELEASE_NAMESPACE
from tests.support.cluster_runs import more_than, slow
from tests.support.runs import scripted

SYSTEM = ("--namespace", RELEASE_NAMESPACE)


def test_the_chart_installs_from_an_oci_registry(cluster, restored_runs, tmp_path):
    cluster.helm("package", layout.CHART, "--destination", tmp_path)
    cluster.helm("push", *tmp_path.glob("*.tgz"), f"oci://{layout.REGISTRY}/charts", "--plain-http")
    cluster.helm("uninstall", RELEASE, *SYSTEM)
    cluster.install_chart("--plain-http", chart=f"oci://{layout.REGISTRY}/charts/isotune")
    lifecycle.wait_for_operator(cluster)
    assert restored_runs.complete(restored_runs.apply(scripted("a", 2)))["trials"]["total"] == 2


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("release", releases.RELEASES)
def test_an_upgrade_from_a_release_in_mid_run_loses_nothing(
    cluster, restored_runs, tmp_path, release
):
    runs = restored_runs
    releases.source_of(release, tmp_path)
    images.load(cluster.node, tag := images.build(tmp_path))
    # The older release could not open this one's ledger.
    cluster.helm("uninstall", RELEASE, *SYSTEM, "--wait")
    cluster.kubectl("delete", "pvc", f"{RELEASE}-ledger", *SYSTEM)
    old = ("--set", f"images.registry={layout.REGISTRY}", "--set-string", f"images.tag={tag}")
    cluster.helm(
        "install",
        RELEASE,
        tmp_path / "charts/isotune",
        *SYSTEM,
        *old,
        "--force-conflicts",
        "--wait",
    )
    best = runs.complete(runs.apply(scripted("done", 3)))["best"]
    runs.apply(slow(5000))
    done, trials, [pod] = runs.trials("done"), more_than(runs, []), runs.pods("slow")
    assert pod["spec"]["containers"][0]["image"] == images.reference("runner", tag)

    cluster.install_chart()
    lifecycle.wait_for_operator(cluster)
    trials = more_than(runs, more_than(runs, trials))
    assert [each["metadata"]["uid"] for each in runs.pods("slow")] == [pod["metadata"]["uid"]]
    runs.patch("slow", {"search": {"maxTrials": (budget := len(trials) + 40)}})
    assert runs.complete("slow")["trials"]["total"] == budget
    assert [each["number"] for each in more_than(runs, trials)] == list(range(1, budget + 1))
    assert runs.trials("done") == done
    assert runs.status("done")["best"]["value"] == best["value"]
