"""Every way to read a run, on one run in the cluster, with only the user's kubeconfig."""

import json
import sys
import textwrap
from functools import partial
from pathlib import Path

from tests.support.cluster import layout, shell
from tests.support.cluster_runs import Runs
from tests.support.runs import manifest
from tests.support.tvm_rig import stock

NOTEBOOK = """
    import json, sys, isotune

    run = isotune.submit(json.load(sys.stdin), namespace=sys.argv[1])
    try:
        run.wait(timeout=0)
    except isotune.WaitTimeout:
        status = run.wait(timeout=300)
        records = isotune.get(run.name, namespace=run.namespace).records()
        print(json.dumps([status.to_json(), records], default=str))
"""


def test_a_run_is_read_and_exported_from_outside_the_cluster(cluster, namespace, tmp_path):
    def as_user(*command, **options):
        environment = {
            "KUBECONFIG": layout.KUBECONFIG,
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
            "ISOTUNE_HOME": tmp_path / "unused",
            "NO_PROXY": "*",
            "no_proxy": "*",
        }
        return shell.run(*cluster.node.enter("net"), *command, env=environment, **options).stdout

    def isotune(*arguments):
        return Runs(cluster, namespace).isotune(*arguments, cwd=tmp_path).stdout

    document = manifest(
        size=32, device={"kind": "opencl"}, search={"maxTrials": 3}, measurement={"finalists": 2}
    )
    program = (sys.executable, "-c", textwrap.dedent(NOTEBOOK), namespace)
    status, records = json.loads(as_user(*program, input=json.dumps(document), timeout=400))
    best = status["best"]
    assert (status["phase"], "results" in status) == ("Succeeded", False)
    assert [each["number"] for each in records] == [1, 2, 3]
    assert records[best["trial"] - 1]["finals.value"] == best["value"]

    assert "Succeeded" in isotune("list")
    context = cluster.kubectl("config", "current-context").stdout.strip()
    for words in (("show", "absent"), ("trials", "matmul", "99")):
        said = Runs(cluster, namespace).isotune(*words, "--context", context, check=False).stderr
        assert f"-n {namespace} --context {context}" in " ".join(said.split())
    shown = as_user(layout.HOME / "kubectl", "isotune", "show", "matmul", "-n", namespace)
    assert best["display"] in shown
    listed = isotune("trials", "matmul", "--sort", "value", "--outcome", "Measured", "-o", "json")
    assert [each["value"] for each in json.loads(listed)] == sorted(
        each["value"] for each in records if each["outcome"] == "Measured"
    )
    assert (
        json.loads(isotune("trials", "matmul", "2", "-o", "json"))["value"] == records[1]["value"]
    )

    address = cluster.get("service", layout.RELEASE, layout.RELEASE_NAMESPACE)["spec"]["clusterIP"]
    reading = partial(Runs(cluster, namespace).isotune, "trials", "matmul", "-o", "json")
    direct = reading(env={"ISOTUNE_RESULTS_URL": f"http://{address}:8082"})
    assert len(json.loads(direct.stdout)) == 3
    wrong = reading(env={"ISOTUNE_RESULTS_URL": f"http://{address}:8080"}, check=False)
    assert "ISOTUNE_RESULTS_URL" in wrong.stderr

    isotune("export", "matmul", "--out", "run.json")
    assert len(json.loads((tmp_path / "run.json").read_text())["trials"]) == 3
    assert json.loads(isotune("compare", "run.json", "matmul", "-o", "json"))["verdict"] == "Same"
    isotune("report", "matmul", "--out", "report.html")
    assert best["display"] in " ".join((tmp_path / "report.html").read_text().split())

    for format in ("best", "metaschedule"):
        isotune("export", "matmul", "--format", format, "--out", format)
    facts = json.loads((tmp_path / "best/best.json").read_text())
    assert (facts["value"], facts["tvm"]["target"]["kind"]) == (best["value"], "opencl")
    least, *_ = stock.check(tmp_path / "best", tmp_path / "metaschedule")
    assert abs(least / best["value"] - 1) < 1e-5
