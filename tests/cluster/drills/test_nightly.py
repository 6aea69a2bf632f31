"""The manual's recipe for nightly runs. The program prints its own time, so no clock is judged."""

import json

from tests.support.cluster_runs import Runs
from tests.support.runs import REPOSITORY, scripted


def test_the_gate_passes_the_same_code_and_fails_slower_code(cluster, namespace, tmp_path):
    def program(least):
        return f"""echo "{{\\"loss\\": $(shuf -i {least}-{least + 3} -n 1)}}"\n"""

    def night(name, least):
        (tmp_path / "loss.sh").write_text(program(least))
        (tmp_path / "run.yaml").write_text(json.dumps(run | {"metadata": {"generateName": "n-"}}))
        runs.kubectl("delete", "configmap", "nightly-run", "--ignore-not-found")
        runs.kubectl("create", "configmap", "nightly-run", f"--from-file={tmp_path}")
        runs.kubectl("create", "job", name, "--from=cronjob/nightly")

        def ended():
            [pod] = cluster.get("pods", None, namespace, f"job-name={name}")["items"] or [None]
            assert pod and pod["status"]["phase"] in ("Succeeded", "Failed")
            return pod["status"]["containerStatuses"][0]["state"]["terminated"]

        return cluster.eventually(ended, 180)["exitCode"], runs.kubectl(
            "logs", f"job/{name}"
        ).stdout

    runs = Runs(cluster, namespace)
    run = scripted("baseline", 1, files={"loss.sh": program(1000)})
    run["spec"]["workload"]["command"]["repeats"] = 6
    runs.complete(runs.apply(run))
    del run["spec"]["files"]
    run["spec"]["filesFrom"] = [{"path": "loss.sh"}]
    recipe = (REPOSITORY / "docs/tasks/nightly.yaml").read_text()
    image = "registry.example.com/team/isotune-operator:0.1.0"
    runs.kubectl("apply", "-f", "-", input=recipe.replace(image, cluster.image("operator")))

    code, log = night("same", 1000)
    assert code == 0, log
    code, log = night("slower", 1100)
    assert code == 3, log
