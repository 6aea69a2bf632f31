"""What the chart renders from its values, and which values it refuses."""

import json
import tomllib

import pytest
import yaml

from isotune.schema.runner import RunnerSettings
from tests.support import dashboards
from tests.support.cluster import layout


@pytest.fixture
def template(cluster):
    def run(values, release="isotune", **options):
        return cluster.helm("template", release, layout.CHART, "-f", "-", input=values, **options)

    return run


@pytest.fixture
def render(template):
    def objects_by_kind(values, **options):
        documents = yaml.safe_load_all(template(values, **options).stdout)
        return {document["kind"]: document for document in documents}

    return objects_by_kind


def pod_of(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


def environment_of(objects):
    return {entry["name"]: entry["value"] for entry in pod_of(objects)["containers"][0]["env"]}


def test_the_chart_lints_and_has_the_packages_version(cluster):
    cluster.helm("lint", "--strict", layout.CHART)
    chart = yaml.safe_load((layout.CHART / "Chart.yaml").read_text())
    project = tomllib.loads((layout.REPOSITORY / "pyproject.toml").read_text())["project"]
    assert chart["appVersion"] == project["version"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 2}, "replicas"),
        ({"images": {"pullPolicy": "Sometimes"}}, "/images/pullPolicy"),
        ({"images": {"registry": "https://registry.example.com"}}, "/images/registry"),
        ({"images": {"tag": 1.10}}, "/images/tag"),
        ({"operator": {"nodeselector": {}}}, "nodeselector"),
        ({"operator": {"imagePullSecrets": ["pull"]}}, "/operator/imagePullSecrets/0"),
        ({"runner": {"resources": {"limits": {"nvidia.com/gpu": 2}}}}, "nvidia.com/gpu"),
        ({"runner": {"resources": {"requests": {"memory": "4GB"}}}}, "/requests/memory"),
        ({"runner": {"nodeSelector": {"gpu": True}}}, "/runner/nodeSelector/gpu"),
        ({"runner": {"tolerations": [{"effect": "Never"}]}}, "/runner/tolerations/0/effect"),
        ({"runner": {"securityContext": {"runAsUser": 0}}}, "/securityContext/runAsUser"),
        ({"namespaceQuota": "2GB"}, "/namespaceQuota"),
        ({"persistence": {"size": "lots"}}, "/persistence/size"),
        ({"crds": {"install": "no"}}, "/crds/install"),
        ({"dashboards": {"labels": {"grafana_dashboard": 1}}}, "/labels/grafana_dashboard"),
        ({"serviceMonitor": {"interval": "often"}}, "/serviceMonitor/interval"),
    ],
)
def test_a_bad_value_is_refused_by_name(template, values, named):
    refusal = template(values, check=False)
    assert refusal.returncode == 1
    assert "schema" in refusal.stderr
    assert named in refusal.stderr


def test_both_images_follow_the_registry_unless_one_is_given_whole(render):
    images = {"registry": "registry.example.com/team/", "tag": "7", "pullPolicy": "Always"}
    objects = render({"images": images})
    operator = pod_of(objects)["containers"][0]
    assert operator["image"] == "registry.example.com/team/isotune-operator:7"
    assert json.loads(environment_of(objects)["ISOTUNE_RUNNER_DEFAULTS"]) == {
        "image": "registry.example.com/team/isotune-runner:7",
        "resources": {"requests": {"cpu": 2, "memory": "4Gi"}},
    }
    assert operator["imagePullPolicy"] == "Always"
    assert environment_of(objects)["ISOTUNE_RUNNER_PULL_POLICY"] == "Always"

    objects = render({"images": images, "operator": {"image": "example.com/mine:1"}})
    assert pod_of(objects)["containers"][0]["image"] == "example.com/mine:1"


GPU_POOL = {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}
PLACEMENT = {
    "imagePullSecrets": [{"name": "pull"}],
    "nodeSelector": {"zone": "a"},
    "affinity": {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [GPU_POOL]}
        }
    },
    "tolerations": [{"key": "sku", "operator": "Exists"}],
    "priorityClassName": "high",
}


def test_every_runner_value_reaches_the_operator_in_a_form_that_it_accepts(render):
    runner = PLACEMENT | {
        "image": "example.com/mine:1",
        "resources": {"requests": {"cpu": 4, "memory": "8Gi"}},
        "runtimeClassName": "nvidia",
        "labels": {"team": "ml"},
        "annotations": {"sidecar.istio.io/inject": "false"},
        "env": [{"name": "A", "value": "1"}],
        "securityContext": {"fsGroup": 7},
        "serviceAccountName": "runner",
    }
    assert (
        runner.keys() == yaml.safe_load((layout.CHART / "values.yaml").read_text())["runner"].keys()
    )
    defaults = environment_of(render({"runner": runner}))["ISOTUNE_RUNNER_DEFAULTS"]
    assert json.loads(defaults) == runner
    assert RunnerSettings.model_validate_json(defaults).runtime_class_name == "nvidia"


def test_operator_values_reach_its_pod_but_cannot_detach_it_from_its_service(render):
    objects = render(
        {
            "operator": PLACEMENT
            | {
                "podLabels": {"team": "ml", "app.kubernetes.io/name": "other"},
                "podAnnotations": {"note": "1"},
                "podSecurityContext": dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"]),
            }
        }
    )
    assert PLACEMENT.items() <= pod_of(objects).items()
    assert pod_of(objects)["securityContext"].keys() == {"runAsNonRoot", "seccompProfile"}
    metadata = objects["Deployment"]["spec"]["template"]["metadata"]
    assert metadata["annotations"] == {"note": "1"}
    assert metadata["labels"]["team"] == "ml"
    assert objects["Service"]["spec"]["selector"].items() <= metadata["labels"].items()


def test_the_claim_and_the_crd_can_be_left_to_someone_else(render):
    objects = render({"persistence": {"existingClaim": "mine"}, "crds": {"install": False}})
    assert not objects.keys() & {"PersistentVolumeClaim", "CustomResourceDefinition"}
    assert pod_of(objects)["volumes"][0]["persistentVolumeClaim"] == {"claimName": "mine"}


@pytest.mark.parametrize("storage_class", [None, "", "fast"])
def test_the_storage_class_may_be_the_default_none_or_named(render, storage_class):
    objects = render({"persistence": {"storageClassName": storage_class}})
    assert objects["PersistentVolumeClaim"]["spec"].get("storageClassName") == storage_class


@pytest.mark.parametrize("release", ["x" * 53, "1.isotune"])
def test_any_release_name_gives_objects_that_the_api_server_accepts(cluster, template, release):
    manifests = template({"crds": {"install": False}}, release=release).stdout
    created = cluster.kubectl("create", "--dry-run=server", "-f", "-", input=manifests)
    assert "service/isotune-" in created.stdout


def test_the_dashboards_reach_the_cluster_as_they_are_with_the_sidecars_label(cluster):
    found = cluster.get("configmaps", None, layout.RELEASE_NAMESPACE, "grafana_dashboard=1")
    [config_map] = found["items"]
    assert config_map["data"] == {path.name: path.read_text() for path in dashboards.FILES}
    assert len(dashboards.FILES) == 3


def test_monitoring_objects_are_optional_and_take_labels(render):
    objects = render({"dashboards": {"enabled": False}})
    assert not objects.keys() & {"ConfigMap", "ServiceMonitor", "PrometheusRule"}

    chosen = {"enabled": True, "labels": {"release": "stack"}}
    folder = {"grafana_folder": "GPUs"}
    objects = render(
        {
            "dashboards": chosen | {"namespace": "grafana", "annotations": folder},
            "serviceMonitor": chosen | {"interval": "15s"},
            "prometheusRule": chosen,
        }
    )
    for kind in ("ConfigMap", "ServiceMonitor", "PrometheusRule"):
        assert objects[kind]["metadata"]["labels"]["release"] == "stack"
    metadata = objects["ConfigMap"]["metadata"]
    assert (metadata["namespace"], metadata["annotations"]) == ("grafana", folder)
    monitor, service = objects["ServiceMonitor"]["spec"], objects["Service"]
    assert monitor["endpoints"] == [{"port": "metrics", "honorLabels": True, "interval": "15s"}]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    rules = yaml.safe_load((layout.CHART / "files/alerts.yaml").read_text())
    assert objects["PrometheusRule"]["spec"] == rules


def test_a_platforms_own_values_reach_objects_that_the_api_server_accepts(cluster, template):
    own = {"annotations": {"note": "1"}, "labels": {"tier": "2"}}
    values = {
        "commonLabels": {"owner": "platform"},
        "serviceAccount": own,
        "persistence": own,
        "results": {"subjects": []},
        "operator": {
            "env": [{"name": "PGSSLROOTCERT", "value": "/ca/ca.crt"}],
            "volumes": [{"name": "ca", "secret": {"secretName": "ca"}}],
            "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
        },
    }
    manifests = template(values | {"crds": {"install": False}}, release="other").stdout
    cluster.kubectl("create", "--dry-run=server", "-f", "-", input=manifests)
    assert "system:authenticated" not in manifests
    objects = {each["kind"]: each for each in yaml.safe_load_all(manifests)}
    assert {each["metadata"]["labels"]["owner"] for each in objects.values()} == {"platform"}
    for kind in ("ServiceAccount", "PersistentVolumeClaim"):
        assert all(own[field].items() <= objects[kind]["metadata"][field].items() for field in own)
    assert environment_of(objects)["PGSSLROOTCERT"] == "/ca/ca.crt"
    assert pod_of(objects)["volumes"][-1]["name"] == "ca"
    assert pod_of(objects)["containers"][0]["volumeMounts"][-1]["name"] == "ca"


def test_argo_cd_may_delete_nothing_that_holds_runs(render):
    dropping = [{"action": "drop", "regex": "process_.*", "sourceLabels": ["__name__"]}]
    objects = render({"serviceMonitor": {"enabled": True, "metricRelabelings": dropping}})
    for kind in ("CustomResourceDefinition", "PersistentVolumeClaim"):
        options = objects[kind]["metadata"]["annotations"]["argocd.argoproj.io/sync-options"]
        assert options == "Prune=false,Delete=false"
    assert objects["ServiceMonitor"]["spec"]["endpoints"][0]["metricRelabelings"] == dropping


@pytest.mark.parametrize(
    ("values", "remedy"),
    [
        ({"operator": {"replicas": 2}}, "set database.urlSecret.name"),
        (
            {"backup": {"schedule": "@daily"}, "database": {"urlSecret": {"name": "ledger"}}},
            "PostgreSQL's own backups",
        ),
    ],
)
def test_values_that_do_not_go_together_are_refused(template, values, remedy):
    refusal = template(values, check=False)
    assert refusal.returncode == 1
    assert remedy in refusal.stderr
