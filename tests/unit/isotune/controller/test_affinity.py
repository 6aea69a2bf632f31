"""Which nodes a runner may land on, judged as the scheduler judges, and what is said if none."""

from types import SimpleNamespace

import pytest

from isotune.controller.affinity import Pin, for_kueue, on_whole_gpus, pin
from isotune.controller.api_server import ApiError
from isotune.controller.no_node import explain
from isotune.controller.nodes import GKE_PRODUCT, NVIDIA_PRODUCT, GpuNodes, Node
from isotune.controller.objects import Order
from isotune.controller.runner_job import runner_job
from isotune.controller.settings import Settings
from isotune.schema.runner import RunnerSettings
from isotune.schema.status import DeviceUse
from tests.support.runs import tuning_run

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SHARED = [
    {"nvidia.com/gpu.sharing-strategy": "time-slicing"},
    {"nvidia.com/gpu.sharing-strategy": "mps"},
    {"nvidia.com/gpu.sharing-strategy": "none", "nvidia.com/gpu.slices.gi": "1"},
    {"nvidia.com/vgpu.present": "true"},
    {"cloud.google.com/gke-gpu-sharing-strategy": "time-sharing"},
    {"cloud.google.com/gke-gpu-partition-size": "1g.5gb"},
]
WHOLE = {
    "nvidia.com/gpu.sharing-strategy": "none",
    "nvidia.com/vgpu.present": "false",
    "nvidia.com/mig.capable": "true",
    "nvidia.com/mig.strategy": "single",
}
NODES = [
    Node("t4", {NVIDIA_PRODUCT: "Tesla-T4"}),
    Node("rtx", {NVIDIA_PRODUCT: "NVIDIA-GeForce-RTX-4090"}),
    Node("gke", {GKE_PRODUCT: "nvidia-tesla-a100"}),
    Node("bare", {}),
]


def admits(affinity, labels):
    def holds(rule):
        among = labels.get(rule["key"]) in rule.get("values", [])
        absent = rule["key"] not in labels
        return {"In": among, "NotIn": not among, "DoesNotExist": absent}[rule["operator"]]

    terms = affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    return any(term and all(map(holds, term["matchExpressions"])) for term in terms)


def requiring(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def zone(name):
    return {"matchExpressions": [{"key": "zone", "operator": "In", "values": [name]}]}


def pod(chart=None, model=None, **spec):
    settings = Settings("", "system", "isotune", RunnerSettings(affinity=chart))
    job = runner_job(tuning_run(**spec), Order(1, 1, "", 0, 0), settings, model or Pin())
    return job["spec"]["template"]["spec"]


def reached(model):
    return [node.name for node in NODES if admits(on_whole_gpus({}, model), node.labels)]


def used(model, node):
    return [DeviceUse(id="GPU-1", kind="cuda", model=model, node=node, trials=1)]


@pytest.mark.parametrize("kind", ["auto", "cuda", "opencl"])
def test_gpu_runners_take_whole_and_unlabelled_nodes_only(kind):
    affinity = pod(device={"kind": kind})["affinity"]
    assert [labels for labels in [{}, WHOLE, *SHARED] if admits(affinity, labels)] == [{}, WHOLE]


def test_a_cpu_run_may_use_any_node():
    assert pod(device={"kind": "cpu"})["affinity"] == {}


def test_no_term_of_the_users_is_a_way_onto_a_shared_node():
    affinity = pod(runner={"affinity": requiring(zone("a"), zone("b"), {})})["affinity"]
    assert [name for name in "abc" if admits(affinity, {"zone": name})] == ["a", "b"]
    assert not any(admits(affinity, each | {"zone": "b"}) for each in SHARED)


def test_the_rest_of_the_users_and_the_charts_affinity_is_kept():
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}
    chart = requiring(by_name)
    chart["nodeAffinity"]["preferred"] = ["as given"]
    found = pod(chart, runner={"affinity": {"podAntiAffinity": {"as": "given"}}})["affinity"]
    [term] = found["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert (term["matchFields"], admits(found, SHARED[0])) == (by_name["matchFields"], False)
    assert found["nodeAffinity"]["preferred"] == ["as given"]
    assert found["podAntiAffinity"] == {"as": "given"}

    found = pod(requiring(zone("a")), runner={"affinity": requiring(zone("b"))})["affinity"]
    assert [name for name in "ab" if admits(found, {"zone": name})] == ["b"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"nodeAffinity": []},
        {"nodeAffinity": {REQUIRED: {}}},
        requiring(),
        requiring("zone"),
        requiring({"matchExpressions": "zone"}),
    ],
)
def test_a_malformed_affinity_reaches_the_api_server_as_it_is(wrong):
    assert on_whole_gpus(wrong, Pin()) == wrong


@pytest.mark.parametrize(
    ("wanted", "node"),
    [("tesla t4", "t4"), ("nvidiageforcertx4090", "rtx"), ("NVIDIA Tesla A100", "gke")],
)
def test_a_model_is_found_however_it_is_spelled(wanted, node):
    model = pin(wanted, [], NODES)
    assert (reached(model), model.by_label) == ([node], True)
    variables = [each["name"] for each in pod(model=model)["containers"][0]["env"]]
    assert "ISOTUNE_MODEL_BY_LABEL" in variables


def test_with_no_label_known_to_match_the_runner_checks_the_model():
    unread = pin("tesla t4", [], [])
    assert (reached(unread), unread.by_label) == (["t4", "bare"], False)
    assert reached(pin("H100", [], NODES)) == reached(pin("(!)", [], NODES)) == ["bare"]


def test_later_jobs_stay_on_the_model_that_the_run_began_on():
    assert reached(pin(None, [], NODES)) == ["t4", "rtx", "gke", "bare"]
    assert reached(pin(None, used("Tesla T4", "gone"), NODES)) == ["t4"]
    assert reached(pin(None, used("NVIDIA A100-SXM4-40GB", "gke"), NODES)) == ["gke"]
    assert reached(pin(None, used("Tesla T4", "bare"), NODES)) == ["t4", "bare"]
    # GKE's name for it can't be guessed, so its nodes are left open.
    assert reached(pin(None, used("Tesla T4", "t4"), [])) == ["t4", "gke", "bare"]


@pytest.mark.parametrize("labels", SHARED)
def test_the_condition_quotes_the_label_when_only_shared_nodes_exist(labels):
    cause = explain([Node("one", labels)], {}, None)
    assert cause.reason == "OnlySharedGpus"
    assert "one has {}={}".format(*list(labels.items())[-1]) in cause.message
    assert explain([Node("one", labels), Node("two", WHOLE)], {}, None) is None


def test_only_nodes_that_the_run_could_use_are_counted():
    sliced = Node("sliced", SHARED[0] | {"pool": "a", NVIDIA_PRODUCT: "NVIDIA-L4-SHARED"})
    nodes = [sliced, *NODES[:3]]
    assert explain(nodes, {"pool": "a"}, None).reason == "OnlySharedGpus"
    assert explain(nodes, {}, "nvidia l4").reason == "OnlySharedGpus"
    absent = explain(nodes, {}, "H100")
    assert (absent.reason, "Tesla-T4" in absent.message) == ("NoSuchModel", True)
    assert explain(NODES, {}, "H100") is explain(nodes, {"pool": "b"}, None) is None
    many = [Node(f"sliced-{n}", sliced.labels) for n in range(100)]
    assert "and 97 more nodes" in explain(many, {}, None).message


async def test_nodes_are_read_sparingly_and_may_be_unreadable():
    calls, now = [], 0

    async def each(path):
        calls.append(path)
        if len(calls) == 1:
            raise ApiError(403, "forbidden")
        offers = {"cpu": {"cpu": "2"}, "mig": {"nvidia.com/gpu": "0", "nvidia.com/mig-1g.5gb": "7"}}
        for name, offer in offers.items():
            yield {"metadata": {"name": name}, "status": {"allocatable": offer}}

    nodes = GpuNodes(SimpleNamespace(each=each), lambda: now)
    assert await nodes.read(10) == await nodes.read(10) == ()
    now = 11
    [node] = await nodes.read(10)
    assert (node.sharing, len(calls)) == ("only nvidia.com/mig-1g.5gb", 2)


@pytest.mark.parametrize("model", ["Tesla-T4", "nvidia-tesla-a100", "not-here-yet"])
def test_kueue_can_tell_a_wrong_flavor_by_either_label(model):
    """It keeps only the rules on a flavor's own labels, and takes a term with none to match."""
    nodes = [*NODES, Node("both", {NVIDIA_PRODUCT: "Tesla-T4", GKE_PRODUCT: "nvidia-tesla-t4"})]
    plain = pin(model, [], nodes)
    affinity = on_whole_gpus({}, for_kueue(plain, nodes))
    for key in (NVIDIA_PRODUCT, GKE_PRODUCT):
        for term in affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]:
            own = [rule for rule in term["matchExpressions"] if rule["key"] == key]
            assert own and not admits(requiring({"matchExpressions": own}), {key: "another"})
    before = on_whole_gpus({}, plain)
    assert all(admits(affinity, each.labels) == admits(before, each.labels) for each in nodes)
