"""TuningRuns in one namespace of the test cluster."""

import json

from tests.support.runs import manifest


class Runs:
    def __init__(self, cluster, namespace):
        self.cluster, self.namespace = cluster, namespace

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, **options)

    def isotune(self, *arguments, **options):
        return self.cluster.isotune(*arguments, "-n", self.namespace, **options)

    def apply(self, manifest):
        self.kubectl("apply", "-f", "-", input=manifest)
        return manifest["metadata"]["name"]

    def patch(self, name, spec, **options):
        patch = json.dumps({"spec": spec})
        return self.kubectl("patch", "trun", name, "--type=merge", "-p", patch, **options)

    def status(self, name):
        run = self.cluster.get("trun", name, self.namespace)
        assert "conditions" in run["status"]
        return run["status"]

    def complete(self, name):
        wait = ("wait", "--for=condition=Complete", f"trun/{name}", "--timeout=20s")
        # In turns, so that a run that fails ends the test early.
        for _ in range(15):
            if self.kubectl(*wait, check=False).returncode == 0:
                return self.status(name)
            if self.status(name)["phase"] == "Failed":
                break
        raise AssertionError(self.status(name))

    def wait_for_reason(self, name, kind, reason):
        def condition():
            conditions = {each["type"]: each for each in self.status(name)["conditions"]}
            found = conditions.get(kind, {})
            assert found.get("reason") == reason, conditions
            return found

        return self.cluster.eventually(condition, timeout=180)

    def trials(self, name):
        lines = self.isotune("trials", name, "-o", "jsonl").stdout.splitlines()
        return [json.loads(line) for line in lines]

    def pods(self, name):
        selector = f"isotune.dev/run={name}"
        return self.cluster.get("pods", namespace=self.namespace, selector=selector)["items"]

    def jobs(self):
        return self.cluster.get("jobs", namespace=self.namespace)["items"]

    def events(self, name):
        events = self.cluster.get("events", namespace=self.namespace)["items"]
        return {each["reason"] for each in events if each["involvedObject"]["name"] == name}

    def held_devices(self):
        held = self.cluster.held_devices().items()
        return {pod: gpus for pod, gpus in held if pod.startswith(f"{self.namespace}/")}


def slow(budget):
    return manifest(
        "slow",
        workload={"command": {"args": ["sh", "-c", """sleep 0.2; echo '{{"loss": {x}}}'"""]}},
        space={"parameters": [{"name": "x", "min": 1, "max": 5000}]},
        objective={"metric": "loss"},
        device={"kind": "cpu"},
        search={"maxTrials": budget, "strategy": "grid"},
    )


def more_than(runs, trials):
    """The run's trials, once there are more than these, which must all still be there."""

    def grown():
        found = runs.trials("slow")
        return len(found) > len(trials) and found

    found = runs.cluster.eventually(grown, timeout=120)
    assert [each for each in found if each in trials] == trials
    assert len({each["key"] for each in found}) == len(found)
    return found
