"""What the installed chart allows, as the API server itself reckons it."""

import json

import pytest

from tests.support.cluster.layout import RELEASE, RELEASE_NAMESPACE

READ = {"get", "list", "watch"}
WRITE = {"create", "update", "patch", "delete", "deletecollection"}


def rights(cluster, user, namespace):
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": namespace},
    }
    command = ("create", "-f", "-", "-o", "json", "--validate=false", f"--as={user}")
    status = json.loads(cluster.kubectl(*command, input=review).stdout)["status"]
    found = {}
    for rule in status["resourceRules"]:
        for group in rule["apiGroups"]:
            for resource in rule["resources"]:
                for name in rule.get("resourceNames", [None]):
                    found.setdefault((group, resource, name), set()).update(rule["verbs"])
    return found


def beyond(granted, common):
    return {key: rest for key, verbs in granted.items() if (rest := verbs - common.get(key, set()))}


@pytest.mark.parametrize("where", ["default", RELEASE_NAMESPACE])
def test_the_operator_has_exactly_these_rights(cluster, where):
    account = f"system:serviceaccount:{RELEASE_NAMESPACE}"
    granted = rights(cluster, f"{account}:{RELEASE}", where)
    assert beyond(granted, rights(cluster, f"{account}:default", where)) == {
        ("isotune.dev", "tuningruns", None): READ | {"delete"},
        ("isotune.dev", "tuningruns/status", None): {"patch", "update"},
        ("batch", "jobs", None): READ | {"create", "delete"},
        ("", "pods", None): READ,
        ("", "nodes", None): {"list"},
        ("", "configmaps", None): {"get"},
        ("", "events", None): {"create", "list"},
        ("kueue.x-k8s.io", "localqueues", None): {"get"},
        ("authentication.k8s.io", "tokenreviews", None): {"create"},
    }


def test_any_user_gains_the_results_port_and_nothing_else(cluster):
    granted = rights(cluster, "someone", RELEASE_NAMESPACE)
    # Kubernetes itself lets everyone ask who they are and what they may do.
    assert {key: verbs for key, verbs in granted.items() if "selfsubject" not in key[1]} == {
        ("", "services/proxy", f"{RELEASE}:results"): {"get"}
    }


@pytest.mark.parametrize(
    ("role", "verbs"), [("view", READ), ("edit", READ | WRITE), ("admin", READ | WRITE)]
)
def test_the_standard_roles_cover_runs_but_not_their_status(cluster, namespace, role, verbs):
    binding = ("rolebinding", role, f"--clusterrole={role}", "--user=someone")
    cluster.kubectl("create", *binding, "-n", namespace)

    def over_runs():
        granted = rights(cluster, "someone", namespace)
        return {key: verbs for key, verbs in granted.items() if key[0] == "isotune.dev"}

    assert cluster.eventually(over_runs) == {("isotune.dev", "tuningruns", None): verbs}
