"""A run from `isotune submit` to after its deletion. Each test checks many claims, to save time."""

import base64
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.support.cluster import drivers, layout
from tests.support.cluster_runs import Runs
from tests.support.runs import LOSS_SCRIPT, manifest, scripted

ENDLESS = 100_000
CPU = {"kind": "cpu"}
QUEUE = "kueue.x-k8s.io/queue-name"
LONGEST_NAME = "a.long-name" + "-x" * 121


@pytest.fixture
def runs(cluster, namespace):
    return Runs(cluster, namespace)


def config_map(name, **parts):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, **parts}


def written(folder, *documents):
    (folder / "run.yaml").write_text(yaml.safe_dump_all(documents))
    return folder / "run.yaml"


def more_trials(runs, name, than):
    def total():
        found = runs.status(name)["trials"]["total"]
        return found > than and found

    return runs.cluster.eventually(total)


def wait(runs, name, condition):
    runs.kubectl("wait", f"--for=condition={condition}", f"trun/{name}", "--timeout=120s")


def ledger(cluster, *arguments):
    pod = ("--namespace", layout.RELEASE_NAMESPACE, f"deployment/{layout.RELEASE}")
    return cluster.kubectl("exec", *pod, "--", "python", "-m", "isotune.ledger", *arguments).stdout


def test_a_run_is_suspended_widened_cut_short_collected_and_made_again(cluster, runs, tmp_path):
    name, script = LONGEST_NAME, {"filesFrom": [{"configMapRef": {"name": "script"}}], "files": {}}
    original = config_map("script", data={"loss.sh": LOSS_SCRIPT})
    file = written(tmp_path, original, scripted(name, ENDLESS, **script))
    assert runs.isotune("submit", file).stdout == f"{name}\n"
    more_trials(runs, name, 0)

    runs.patch(name, {"suspend": True})
    wait(runs, name, "Reconciling=False")
    cluster.eventually(lambda: not runs.jobs() and not runs.held_devices())
    paused = runs.status(name)
    assert paused["phase"] == "Suspended"

    runs.apply(config_map("script", data={"loss.sh": """echo '{"loss": -1}'"""}))
    runs.patch(name, {"suspend": False, "device": {"count": 2}})
    wait(runs, name, "Scheduled")
    cluster.eventually(lambda: sum(bool(d["trials"]) for d in runs.status(name)["devices"]) == 2)
    more_trials(runs, name, paused["trials"]["total"])

    runs.patch(name, {"activeDeadlineSeconds": 1})
    wait(runs, name, "Stalled")
    runs.wait_for_reason(name, "Failed", "DeadlineExceeded")
    cluster.eventually(lambda: not runs.held_devices())
    exported = json.loads(runs.isotune("export", name).stdout)
    trials = exported["trials"]
    assert exported["status"]["best"]["value"] == 1
    assert all(each["value"] == each["parameters"]["x"] for each in trials)
    assert len({each["key"] for each in trials}) == len(trials)

    runs.patch(name, {"ttlSecondsAfterFinished": 1})
    runs.kubectl("wait", "--for=delete", f"trun/{name}", "--timeout=60s")

    def recover(uid):
        [row] = [line.split() for line in ledger(cluster, "list").splitlines() if uid in line]
        return row, json.loads(ledger(cluster, "export", uid))

    with ThreadPoolExecutor() as pool:
        recovering = pool.submit(recover, exported["metadata"]["uid"])
        # It names the ConfigMap in the cluster, whose new text a new run does take.
        again = scripted(name, 2, search={"maxTrials": 2, "warmStart": [name]}, **script)
        done = runs.isotune("submit", written(tmp_path, again), "--watch", "-o", "json")
    status = json.loads(done.stdout)["status"]
    assert (status["phase"], status["trials"]["total"]) == ("Succeeded", 2)
    assert (status["best"]["value"], "results" in status) == (-1, False)

    row, recovered = recovering.result()
    assert row[1:4] == [runs.namespace, name, str(len(trials))]
    assert row[4] != "-"
    assert (recovered.keys(), recovered["trials"]) == (exported.keys(), trials)
    assert recovered["status"]["best"] == exported["status"]["best"]


def test_kueue_owns_the_jobs_suspend_and_deletion_frees_the_gpu(cluster, runs):
    """The test plays Kueue's part: it patches the Job as Kueue does to admit and to preempt."""

    def as_kueue(**spec):
        patch = ("--type=merge", "--field-manager=kueue", "-p", json.dumps({"spec": spec}))
        runs.kubectl("patch", "job", job["metadata"]["name"], *patch)

    labelled = {"metadata": {"name": "queued", "labels": {QUEUE: "team"}}}
    name = runs.apply(scripted("", ENDLESS) | labelled)
    assert "queue team" in runs.wait_for_reason(name, "Scheduled", "Queued")["message"]
    [job] = runs.jobs()
    assert (job["metadata"]["labels"][QUEUE], job["spec"]["suspend"]) == ("team", True)
    assert not runs.pods(name)

    flavour = {"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}}
    as_kueue(suspend=False, template=flavour)
    more_trials(runs, name, 0)
    as_kueue(suspend=True)
    runs.wait_for_reason(name, "Scheduled", "Queued")
    cluster.eventually(lambda: not runs.pods(name))
    total = runs.status(name)["trials"]["total"]
    as_kueue(suspend=False)
    cluster.eventually(lambda: runs.held_devices() and more_trials(runs, name, total))
    [same] = runs.jobs()
    assert same["metadata"]["uid"] == job["metadata"]["uid"]
    assert same["metadata"]["generation"] == job["metadata"]["generation"] + 3

    runs.kubectl("delete", "trun", name)
    cluster.eventually(lambda: not (runs.held_devices() or runs.jobs() or runs.pods(name)))


def test_nothing_that_defines_the_measurement_can_be_added_changed_or_removed(runs):
    def fields(n):
        volume = {"name": f"v{n}"}
        return {
            "space": {"parameters": [{"name": "x", "values": [n]}]},
            "objective": {"metric": f"m{n}"},
            "metrics": [{"name": f"m{n}", "expression": "time"}],
            "files": {"a": str(n)},
            "filesFrom": [{"configMapRef": volume}],
            "device": {"model": f"m{n}"},
            "search": {"seed": n, "strategy": ["", "grid", "random"][n], "warmStart": [f"r{n}"]},
            "measurement": {"rtol": n, "atol": n, "warmup": f"{n}s", "finalists": n},
            "runner": {
                "image": f"i{n}",
                "env": [{"name": "A", "value": str(n)}],
                "volumes": [volume | {"emptyDir": {}}],
                "volumeMounts": [volume | {"mountPath": "/data"}],
            },
        }

    sections = ("device", "search", "measurement", "runner")
    paths = {f"spec.{part}.{field}" for part in sections for field in fields(1)[part]}
    paths |= {f"spec.{part}" for part in fields(1) if part not in sections}
    runs.apply(manifest("bare", suspend=True))
    runs.apply(manifest("full", suspend=True, **fields(1)))
    for name, change in (
        ("bare", fields(1)),
        ("full", fields(2)),
        ("full", dict.fromkeys(fields(1))),
    ):
        lines = runs.patch(name, change, check=False).stderr.splitlines()
        refused = {
            line.split()[1].rstrip(":") for line in lines if "defines the measurement" in line
        }
        assert refused == paths, lines


@pytest.fixture
def drop_the_gpus():
    """The device plugin then fails each allocation, as NVIDIA's does for a GPU that has gone."""
    grant = drivers.FOLDER / drivers.GRANT.name
    hidden = grant.with_suffix(".hidden")
    yield lambda: grant.rename(hidden)
    if hidden.exists():
        hidden.rename(grant)


@pytest.fixture
def policy(cluster, namespace):
    """Denies Jobs that have the label `forbidden`."""
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace}}
    jobs = {"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"]}
    rule = {
        "matchConstraints": {
            "resourceRules": [jobs | {"operations": ["CREATE"]}],
            "objectSelector": {"matchLabels": {"forbidden": namespace}},
        },
        "validations": [{"expression": "false", "message": "not on this cluster"}],
    }
    binding = {"policyName": namespace, "validationActions": ["Deny"]}
    items = [
        common | {"kind": "ValidatingAdmissionPolicy", "spec": rule},
        common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]
    both = {"apiVersion": "v1", "kind": "List", "items": items}
    cluster.kubectl("create", "-f", "-", input=both)
    yield {"forbidden": namespace}
    cluster.kubectl("delete", "-f", "-", input=both)


def test_no_trouble_leaves_a_run_hanging(cluster, runs, policy, drop_the_gpus, tmp_path):
    def mounting(name):
        return {
            "volumes": [{"name": "extra", "configMap": {"name": name}}],
            "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
        }

    runs.apply(config_map("quit", data={"sitecustomize.py": "import os; os._exit(0)"}))
    quitting = mounting("quit") | {"env": [{"name": "PYTHONPATH", "value": "/extra"}]}
    runs.apply(scripted("silent", 1, device=CPU, runner=quitting))
    runs.apply(scripted("unpulled", 1, runner={"image": f"{layout.REGISTRY}/absent:1"}))
    runs.apply(scripted("unmounted", 1, runner=mounting("absent")))
    absent = [{"configMapRef": {"name": "absent"}}]
    runs.apply(scripted("unfiled", 1, filesFrom=absent, activeDeadlineSeconds=1))
    nowhere = {"nodeSelector": {"no": "where"}}
    runs.apply(scripted("unplaced", 1, runner=nowhere, activeDeadlineSeconds=1))
    for name in ("unpulled", "unmounted"):
        assert "absent" in runs.wait_for_reason(name, "Scheduled", "ContainerNotStarted")["message"]
    runs.kubectl("delete", "trun", "unpulled", "unmounted")

    drop_the_gpus()
    runs.apply(scripted("dropped", 1))
    runs.apply(scripted("denied", 1, runner={"labels": policy}))
    assert (
        "not on this cluster"
        in runs.wait_for_reason("denied", "Scheduled", "PodRefused")["message"]
    )
    for name in ("unfiled", "unplaced"):
        runs.wait_for_reason(name, "Failed", "DeadlineExceeded")
    assert "no cause" in runs.wait_for_reason("silent", "Failed", "RunnersFailed")["message"]

    # The Job's back-off takes 20 s, which is time enough for these.
    submit_large_and_bad_runs(runs, tmp_path)

    runs.wait_for_reason("dropped", "Scheduled", "NodeAvoided")
    events = cluster.get("events", namespace=runs.namespace)["items"]
    rejected = [each for each in events if each["reason"] == "UnexpectedAdmissionError"]
    assert len(rejected) == 2
    assert not runs.pods("unplaced")
    assert runs.status("unfiled")["phase"] == "Failed"


def submit_large_and_bad_runs(runs, folder):
    def submit(*documents, code):
        done = runs.isotune("submit", "--watch", written(folder, *documents), check=False)
        assert (done.returncode, "Traceback" in done.stderr) == (code, False), done.stderr
        return done.stdout + done.stderr

    (folder / "loss.sh").write_text(
        f"test $(cat table.txt zipped | wc -c) = 700002 && {LOSS_SCRIPT}"
    )
    (folder / "table.txt").write_text("0123456789" * 70_000)
    zipped = config_map("z", binaryData={"zipped": base64.b64encode(gzip.compress(b"ab")).decode()})
    sources = [{"path": "*.sh"}, {"configMapRef": {"name": "z"}}, {"path": "*.txt"}]
    large = scripted("", 2, device=CPU, files={}, filesFrom=sources, ttlSecondsAfterFinished=0)
    large["metadata"] = {"generateName": "large-"}
    assert "2 of 2: 2 Measured" in submit(zipped, large, code=0)
    runs.cluster.eventually(lambda: "large-" not in runs.kubectl("get", "trun,pods").stdout)

    (folder / "more.txt").write_text("0123456789" * 80_000)
    assert "Put more.txt" in submit(large, code=2)
    assert "defines the measurement" in submit(scripted("silent", 1, files={"loss.sh": ""}), code=2)
    late = scripted("late", 1, runner={"nodeSelector": {"no": "where"}}, activeDeadlineSeconds=1)
    assert "activeDeadlineSeconds" in submit(late, code=1)
