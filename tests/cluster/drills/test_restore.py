"""A scheduled backup, and the steps of docs/tasks/operate-a-cluster.md after a cluster is lost."""

from tests.support.cluster import lifecycle
from tests.support.cluster.layout import RELEASE, RELEASE_NAMESPACE
from tests.support.cluster_runs import more_than, slow
from tests.support.runs import scripted

SYSTEM = ("--namespace", RELEASE_NAMESPACE)
OPERATOR = (*SYSTEM, f"deployment/{RELEASE}")


def test_runs_that_are_created_again_find_their_trials(cluster, restored_runs):
    def in_operator(script, given=None):
        return cluster.kubectl(
            "exec", "-i", *OPERATOR, "--", "sh", "-c", script, input=given
        ).stdout

    def back_up(name):
        cluster.kubectl("create", "job", name, f"--from=cronjob/{RELEASE}-backup", *SYSTEM)
        cluster.kubectl("wait", "--for=condition=Complete", f"job/{name}", "--timeout=90s", *SYSTEM)
        cluster.kubectl("delete", "job", name, *SYSTEM)

    runs = restored_runs
    cluster.install_chart("--set", "backup.schedule=@yearly,backup.keep=1")
    lifecycle.wait_for_operator(cluster)
    manifests = [scripted("done", 3), slow(5000)]
    for each in manifests:
        runs.apply(each)
    back_up("early")
    best, done, begun = runs.complete("done")["best"], runs.trials("done"), more_than(runs, [])
    back_up("late")
    [saved] = in_operator("ls /backups").split()

    runs.kubectl("delete", "trun", "--all")
    cluster.eventually(
        lambda: in_operator(f"python -m isotune.ledger purge --namespace {runs.namespace}")
    )
    for each in manifests:
        runs.apply(each)
    more_than(runs, [])

    in_operator(f"python -m isotune.ledger restore < /backups/{saved}")
    listing = cluster.kubectl("get", "tuningruns", "--all-namespaces", "-o", "json").stdout
    said = in_operator("python -m isotune.ledger reattach", listing)
    assert f"{runs.namespace}/done: reattached, with a trial count of 3" in said
    assert f"{runs.namespace}/slow: reattached" in said
    cluster.kubectl("rollout", "restart", *OPERATOR)
    lifecycle.wait_for_operator(cluster)

    assert cluster.eventually(lambda: runs.trials("done")) == done
    assert runs.complete("done")["best"] == best
    more_than(runs, more_than(runs, begun))
