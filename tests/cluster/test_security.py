"""The claims of docs/reference/security.md that take a cluster to check."""

import json

import pytest
import yaml

from tests.support.cluster import layout, lifecycle
from tests.support.cluster.layout import RELEASE, RELEASE_NAMESPACE
from tests.support.cluster.shell import run
from tests.support.cluster_runs import Runs
from tests.support.runs import manifest

NOWHERE = {"nodeSelector": {"no": "where"}}
GPUS = {layout.GPU_RESOURCE: 2}
NOT_FOR_RUNNERS = {
    "hostNetwork": {"hostNetwork": True},
    "hostPID": {"hostPID": True},
    "privileged": {"securityContext": {"privileged": True}},
    "hostPath": {"volumes": [{"name": "a", "hostPath": {"path": "/"}}]},
    "limits": {"resources": {"limits": GPUS}},
    "requests": {"resources": {"requests": GPUS}},
    "claims": {"resources": {"claims": [{"name": "gpu"}]}},
    "NVIDIA_": {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]},
    "cdi.k8s.io/": {"annotations": {"cdi.k8s.io/more": "nvidia.com/gpu=all"}},
    "mountPath": {
        "volumes": [{"name": "a", "emptyDir": {}}],
        "volumeMounts": [{"name": "a", "mountPath": "/var/run/nvidia-container-devices/all"}],
    },
    "automountServiceAccountToken": {"automountServiceAccountToken": True},
    "projected": {
        "volumes": [{"name": "a", "projected": {"sources": [{"serviceAccountToken": {}}]}}]
    },
    "isotune.dev/": {"labels": {"isotune.dev/run-uid": "another"}},
    "managed-by": {"labels": {"app.kubernetes.io/managed-by": "me"}},
    "component": {"labels": {"app.kubernetes.io/component": "operator"}},
}


@pytest.fixture
def runs(cluster, namespace):
    return Runs(cluster, namespace)


@pytest.fixture
def elsewhere(cluster, namespace):
    cluster.kubectl("create", "namespace", other := f"{namespace}-2")
    yield Runs(cluster, other)
    cluster.kubectl("delete", "namespace", other, "--wait=false")


def quick(name, first="true", search=None, **spec):
    return manifest(
        name,
        workload={"command": {"args": ["sh", "-c", first + """; echo '{{"loss": {x}}}'"""]}},
        space={"parameters": [{"name": "x", "values": [1, 2]}]},
        objective={"metric": "loss"},
        device={"kind": "cpu"},
        search=search or {},
        **spec,
    )


def editor(runs, path):
    """`isotune` for a user who has `edit` in one namespace, and nothing more."""
    runs.kubectl("create", "serviceaccount", "editor")
    account = f"--serviceaccount={runs.namespace}:editor"
    runs.kubectl("create", "rolebinding", "editor", "--clusterrole=edit", account)
    config = yaml.safe_load(layout.KUBECONFIG.read_text())
    config["users"][0]["user"] = {"token": runs.kubectl("create", "token", "editor").stdout.strip()}
    config["contexts"][0]["context"]["namespace"] = runs.namespace
    path.write_text(json.dumps(config))
    program = (*runs.cluster.node.enter("net"), layout.REPOSITORY / ".venv/bin/isotune")
    environment = {"KUBECONFIG": path, "NO_PROXY": "*", "no_proxy": "*"}
    return lambda *arguments, **options: run(*program, *arguments, env=environment, **options)


def test_an_editor_and_its_runner_reach_their_own_run_only(cluster, runs, elsewhere, tmp_path):
    isotune = editor(runs, tmp_path / "kubeconfig")
    held = quick("mine", "until [ -e /tmp/go ]; do sleep 0.1; done", measurement={"timeout": "5m"})
    isotune("submit", "-", input=json.dumps(held))
    runs.apply(quick("next-door", runner=NOWHERE))
    elsewhere.apply(quick("theirs", runner=NOWHERE))
    assert "forbidden" in isotune("trials", "theirs", "-n", elsewhere.namespace, check=False).stderr

    [pod] = cluster.eventually(lambda: runs.pods("mine"))

    def inside(*command):
        return runs.kubectl("exec", pod["metadata"]["name"], "--", *command).stdout

    assert cluster.eventually(lambda: inside("ls", "/var/run/secrets")) == "isotune\n"
    token = inside("cat", "/var/run/secrets/isotune/token")
    refused = cluster.kubectl("--token", token, "get", "--raw", "/api", check=False)
    assert "logged in" in refused.stderr

    bearer = f"Authorization: Bearer {token}"
    mine = cluster.get("trun", "mine", runs.namespace)
    own, key = mine["metadata"]["uid"], f"X-Isotune-Key: {mine['status']['results']['key']}"
    for place, name in ((runs, "next-door"), (elsewhere, "theirs")):
        cluster.eventually(lambda: place.status(name))  # noqa: B023
        uid = cluster.get("trun", name, place.namespace)["metadata"]["uid"]
        # No request can choose its run: the token alone does.
        said = cluster.ask_operator(f"8081/v1/register?run={uid}", bearer, {"run": uid})
        assert json.loads(said)["run"] == own
        for header in (bearer, key):
            assert " 403 " in cluster.ask_operator(f"8082/v1/runs/{uid}/trials", header)
    assert " 401 " in cluster.ask_operator("8081/v1/register", key, {})

    inside("touch", "/tmp/go")
    runs.apply(quick("heir", search={"warmStart": ["mine"]}, runner=NOWHERE))
    elsewhere.apply(quick("heir", search={"warmStart": ["mine"]}, runner=NOWHERE))
    stranger = elsewhere.wait_for_reason("heir", "Failed", "InvalidSpec")
    assert "no earlier run mine" in stranger["message"]
    assert cluster.eventually(lambda: runs.pods("heir"))

    runs.complete("mine")
    lines = isotune("trials", "mine", "--cluster", "-o", "jsonl").stdout.splitlines()
    assert sorted(json.loads(line)["value"] for line in lines) == [1, 2]
    proxy = f"/api/v1/namespaces/{RELEASE_NAMESPACE}/services/{RELEASE}:results/proxy"
    keyless = cluster.kubectl("get", "--raw", f"{proxy}/v1/runs/{own}/trials", check=False)
    assert (keyless.stdout, "Forbidden" in keyless.stderr) == ("", True)

    # Both pods ran under the cluster's default, which test_rig.py shows to be `restricted`.
    for name in (runs.namespace, RELEASE_NAMESPACE):
        assert "pod-security" not in str(cluster.get("namespace", name)["metadata"]["labels"])


def test_runner_settings_give_no_host_no_second_gpu_no_token_and_none_of_our_labels(runs):
    asked = {f"r{n}": each for n, each in enumerate(NOT_FOR_RUNNERS.values())}
    # Not a List, which kubectl would check by itself.
    listed = yaml.safe_dump_all(manifest(name, runner=runner) for name, runner in asked.items())
    create = ("create", "--dry-run=server", "-f", "-")

    strict = runs.kubectl(*create, input=listed, check=False)
    assert strict.stdout == ""
    for words, line in zip(NOT_FOR_RUNNERS, strict.stderr.split("Error from")[1:], strict=True):
        assert words in line

    # A client may turn validation off. The server then drops what it would have refused.
    lax = runs.kubectl(*create, "--validate=false", "-o", "yaml", input=listed, check=False)
    kept = [each["spec"]["runner"] for each in yaml.safe_load_all(lax.stdout)]
    assert kept
    for words in (*NOT_FOR_RUNNERS.keys() - {"limits", "requests"}, layout.GPU_RESOURCE):
        assert words not in json.dumps(kept)


@pytest.fixture
def restored_release(cluster):
    yield
    cluster.kubectl("label", "node", layout.NODE_NAME, "go-")
    cluster.install_chart()
    lifecycle.wait_for_operator(cluster)


def test_a_release_for_one_namespace_waits_for_its_rights_and_serves_no_other(
    cluster, runs, elsewhere, restored_release
):
    values = f"namespaces={{{runs.namespace}}},crds.install=false,networkPolicy.enabled=true"
    # The pod is held back until its rights are gone.
    cluster.install_chart("--set", values, "--set", "operator.nodeSelector.go=now")
    binding = cluster.get("rolebinding", f"{RELEASE}-operator", runs.namespace)
    runs.kubectl("delete", "rolebinding", f"{RELEASE}-operator")
    cluster.kubectl("label", "node", layout.NODE_NAME, "go=now")

    ours = f"app.kubernetes.io/instance={RELEASE}"
    [role] = cluster.get("clusterroles", selector=ours)["items"]
    assert [rule["resources"] for rule in role["rules"]] == [["tokenreviews"]]
    policy = cluster.get("networkpolicy", RELEASE, RELEASE_NAMESPACE)["spec"]
    [from_runners] = policy["ingress"][0]["from"]

    def operator():
        pods = cluster.get("pods", namespace=RELEASE_NAMESPACE, selector=ours)["items"]
        assert [pod["spec"].get("nodeSelector") for pod in pods] == [{"go": "now"}]
        return pods[0]

    def log():
        name = operator()["metadata"]["name"]
        return cluster.kubectl("logs", "-n", RELEASE_NAMESPACE, name).stdout

    cluster.eventually(lambda: "is forbidden" in log(), timeout=120)
    cluster.eventually(lambda: " 503 " in cluster.ask_operator("8080/readyz"))
    assert not operator()["status"]["containerStatuses"][0]["ready"]
    for place in (elsewhere, runs):
        place.apply(quick("run"))

    metadata = {field: binding["metadata"][field] for field in ("name", "labels", "annotations")}
    runs.apply(binding | {"metadata": metadata})
    assert runs.complete("run")["trials"]["total"] == 2
    lifecycle.wait_for_operator(cluster)
    assert operator()["status"]["containerStatuses"][0]["restartCount"] == 0
    assert cluster.get("trun", "run", elsewhere.namespace)["status"] == {"observedGeneration": 0}
    elsewhere.kubectl("delete", "trun", "run")

    # This cluster enforces no policy, so all that can be checked is whom it selects.
    assert policy["podSelector"]["matchLabels"].items() <= operator()["metadata"]["labels"].items()
    assert from_runners["namespaceSelector"]["matchExpressions"][0]["values"] == [runs.namespace]
    [label] = from_runners["podSelector"]["matchExpressions"]
    assert label["key"] in runs.pods("run")[0]["metadata"]["labels"]
