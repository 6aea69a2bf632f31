"""Which devices a local run is offered, in what order, and which of the free ones it takes."""

from types import SimpleNamespace

import pytest

from isotune.local.reservation import pick_cores, pick_gpus, share_out
from isotune.protocol.messages import Definition, Limits
from isotune.protocol.subcommands import DeviceQuery, DiscoveredDevice
from isotune_runner.app import discovery
from isotune_runner.app.device_ranking import ranked
from isotune_runner.devices import device_requirements
from isotune_runner.devices.assignment import allocated
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import nvml
from isotune_runner.errors import Unavailable
from tests.support.runs import tuning_run

MIB = 2**20
CPU = DeviceInfo("cpu", "all", "processor", on_host=True)
POCL = DeviceInfo("opencl", "all", "processor", on_host=True)
MODELS = ["NVIDIA H100", "Tesla T4", "NVIDIA H100"]
GPUS = [DeviceInfo("cuda", f"GPU-{n}", model) for n, model in enumerate(MODELS)]
SHARED = {
    "a MIG slice": nvml.Reading(mig=True),
    "a vGPU": nvml.Reading(vgpu=True),
    "shared through MPS": nvml.Reading(processes=(nvml.Process(7, "mps", None),)),
}


@pytest.fixture
def machine(monkeypatch):
    devices, readings = {"cpu": [CPU], "opencl": [POCL], "cuda": GPUS}, {}

    def discover(kind):
        if kind not in devices:
            raise Unavailable("none")
        return devices[kind]

    monkeypatch.setattr(
        discovery, "backend", lambda kind: SimpleNamespace(discover=lambda: discover(kind))
    )
    monkeypatch.setattr(nvml, "read", lambda name: readings.get(name, nvml.Reading()))
    monkeypatch.delenv("CUDA_MPS_PIPE_DIRECTORY", raising=False)
    return SimpleNamespace(devices=devices, readings=readings)


def offered(**query):
    found = discovery.discover_devices(DeviceQuery(**{"kind": "auto"} | query))
    return [each.id for each in found.devices], "".join(found.notes)


@pytest.mark.parametrize(
    ("loads", "order"),
    [
        ([(5, 0, 0), (0, 9000, 9)], [1, 0]),
        ([(0, 900, 0), (0, 100, 9)], [1, 0]),
        ([(0, 10, 2), (0, 200, 1)], [1, 0]),
        ([(0, 200, 1), (0, 10, 1)], [0, 1]),
        ([(0, 400, 0), (0, 200, 1), (0, 0, 2)], [1, 2, 0]),
    ],
)
def test_gpus_rank_by_utilization_then_much_memory_then_processes(loads, order):
    gpus = [
        DiscoveredDevice(
            id=str(n), kind="cuda", model="", utilization=u, memory_used=m * MIB, processes=p
        )
        for n, (u, m, p) in enumerate(loads)
    ]
    assert [int(each.id) for each in ranked(gpus)] == order


def test_auto_takes_gpus_or_else_the_cpu(machine):
    machine.readings["GPU-0"] = nvml.Reading(utilization=50)
    assert offered() == (["GPU-1", "GPU-2", "GPU-0"], "")
    del machine.devices["cuda"]
    assert offered() == (["all"], "none")
    assert offered(kind="cuda") == ([], "none")


def test_a_model_is_met_or_refused_and_never_falls_back(machine):
    assert offered(model="nvidia-h 100") == (["GPU-0", "GPU-2"], "")
    devices, why = offered(model="H10")
    assert (devices, "has NVIDIA H100, Tesla T4" in why) == ([], True)
    del machine.devices["cuda"]
    assert offered(model="Tesla T4")[0] == []


@pytest.mark.parametrize("what", SHARED)
def test_a_shared_gpu_ranks_last_and_strict_leaves_it_out(machine, what):
    machine.readings["GPU-0"] = SHARED[what]
    assert offered()[0] == ["GPU-1", "GPU-2", "GPU-0"]
    assert offered(whole=True)[0] == ["GPU-1", "GPU-2"]
    machine.devices["cuda"] = GPUS[:1]
    devices, why = offered(whole=True)
    assert (devices, what in why, "policy: Report" in why) == ([], True, True)


def checked(policy, allow_mps=False, **device):
    spec = tuning_run(isolation={"policy": policy, "allowMps": allow_mps}, device=device).spec
    return device_requirements.check(GPUS[0], Definition.of(spec, {}, "cuda"), Limits.of(spec))


@pytest.mark.parametrize("what", SHARED)
def test_a_runner_refuses_a_shared_gpu_or_labels_it(machine, what):
    assert checked("Strict") == []
    machine.readings["GPU-0"] = SHARED[what]
    with pytest.raises(Unavailable, match=what):
        checked("Strict")
    assert what in checked("Report", allow_mps="MPS" in what)[0]


@pytest.mark.parametrize("mig", [False, True])
def test_report_alone_does_not_put_other_clients_of_mps_at_risk(machine, mig):
    machine.readings["GPU-0"] = nvml.Reading(mig=mig, mps_server=True)
    with pytest.raises(Unavailable, match=r"can end other clients' jobs.*allowMps: true"):
        checked("Report")
    assert offered(mps=False)[0] == ["GPU-1", "GPU-2"]


def test_mps_shows_in_a_pods_environment(machine, monkeypatch):
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", "/mps")
    with pytest.raises(Unavailable, match="MPS"):
        checked("Strict")


def test_a_runner_checks_the_model_unless_its_nodes_label_did(machine, monkeypatch):
    assert checked("Report", model="nvidia-h100") == []
    with pytest.raises(Unavailable, match="was given NVIDIA H100"):
        checked("Report", model="nvidia-h100-mega-80gb")
    monkeypatch.setenv("ISOTUNE_MODEL_BY_LABEL", "1")
    assert checked("Report", model="nvidia-h100-mega-80gb") == []


def test_a_run_takes_free_gpus_of_one_model(machine):
    gpus = {each.id: each for each in discovery.discover_devices(DeviceQuery(kind="cuda")).devices}
    assert pick_gpus(gpus, 3, list(gpus)) == [["GPU-0"], ["GPU-2"]]
    assert pick_gpus(gpus, 3, ["GPU-1", "GPU-2"]) == [["GPU-1"]]
    assert pick_gpus(gpus, 3, []) == []


def test_a_gpu_that_a_stranger_uses_is_taken_only_if_no_wait_would_bring_another(machine):
    gpus = {each.id: each for each in discovery.discover_devices(DeviceQuery(kind="cuda")).devices}
    assert pick_gpus(gpus, 1, ["GPU-0"], shunned={"GPU-0"}) == []
    assert pick_gpus(gpus, 1, ["GPU-0", "GPU-2"], shunned={"GPU-0"}) == [["GPU-2"]]
    assert pick_gpus(gpus, 1, ["GPU-0"], shunned=set(gpus)) == [["GPU-0"]]


@pytest.mark.parametrize(
    ("count", "size", "free", "groups"),
    [
        (1, 1, "0123", ["3"]),
        (9, 1, "0123", ["3", "2", "1", "0"]),
        (2, 3, "0123", ["123"]),
        (9, 1, "012", ["2", "1"]),
        (1, 2, "013", ["13"]),
        (1, 1, "0", []),
        (1, 4, "012", []),
    ],
)
def test_cores_go_from_the_last_and_the_first_only_with_all_the_rest(count, size, free, groups):
    assert ["".join(each) for each in pick_cores("0123", count, size, free)] == groups


def test_local_runners_share_no_core(machine):
    [cpu] = discovery.discover_devices(DeviceQuery(kind="cpu")).devices
    found = map(allocated, share_out([(cpu, (5, 6, 7)), (cpu, (2, 3, 4))], range(8), 8))
    assert [(each.device.cores, each.spare, each.quota) for each in found] == [
        ((5, 6, 7), (0,), 4),
        ((2, 3, 4), (1,), 4),
    ]
