"""The CUDA back end, through the real bindings, on the stand-in driver."""

import numpy as np
import pytest
from cuda.bindings import driver

from isotune.schema.trial import Outcome
from isotune_runner.errors import Unavailable
from tests.support.device_contract import process_facts, suite
from tests.support.device_contract.bench import (
    LENGTH,
    Bench,
    discover,
    discover_here,
    kernels,
    over_elements,
)
from tests.support.device_contract.fresh_process import FreshProcess
from tests.support.gpu_driver import DEFAULT_GPUS, WSL_DRIVER, Gpu

FIRST, SECOND = (gpu.uuid for gpu in DEFAULT_GPUS)


class TestStandIn(suite.CudaContract):
    @pytest.fixture(scope="class")
    @classmethod
    def environment(cls, make_stand_in):
        return make_stand_in().environment


class TestStandInsFaultsAndGuard(suite.CudaFaultContract, suite.GuardContract):
    @pytest.fixture
    def environment(self, stand_in):
        return stand_in.environment


def increment(bench, **settings):
    program = bench.program(over_elements("increment", "x"), **settings)
    return bench.attempt(program, x=np.zeros(LENGTH, np.float32))


def test_importing_and_compiling_leave_the_driver_alone(stand_in):
    with FreshProcess(stand_in.environment) as builder:
        assert builder.call(process_facts.import_back_ends) == (0, [])
        assert builder.call(kernels, "cuda", "sm_90").startswith(b"\x7fELF")
    assert [gpu.initializations for gpu in stand_in.read()] == [0, 0]


def test_discovery_describes_each_gpu_and_makes_no_context(make_stand_in):
    stand_in = make_stand_in(
        [Gpu.numbered(0), Gpu("GPU-00ff10e0-0000-4a00-8000-00c000000100", "older", (8, 6))],
        driver_version="581.2",
    )
    found = discover("cuda", stand_in.environment)
    assert [(i.id, i.model, i.architecture, i.max_shared_memory_per_block) for i in found] == [
        (FIRST, "isotune stand-in GPU", "sm_90a", 227 * 1024),
        ("GPU-00ff10e0-0000-4a00-8000-00c000000100", "older", "sm_86", 99 * 1024),
    ]
    assert {info.driver for info in found} == {"581.2"}
    assert [gpu.contexts for gpu in stand_in.read()] == [(), ()]


@pytest.mark.parametrize(
    ("variables", "visible"),
    [
        ({"CUDA_VISIBLE_DEVICES": "1,0"}, [SECOND, FIRST]),
        ({"CUDA_VISIBLE_DEVICES": SECOND}, [SECOND]),
        ({"NVIDIA_VISIBLE_DEVICES": SECOND, "CUDA_VISIBLE_DEVICES": "0"}, [SECOND]),
    ],
)
def test_only_visible_gpus_are_found(stand_in, variables, visible):
    assert [info.id for info in discover("cuda", stand_in.environment | variables)] == visible


@pytest.mark.parametrize(
    "hiding", [{"CUDA_VISIBLE_DEVICES": ""}, {"NVIDIA_VISIBLE_DEVICES": "void"}]
)
def test_having_no_gpu_is_explained(stand_in, hiding):
    ((name, value),) = hiding.items()
    with pytest.raises(Unavailable, match=f"^no CUDA device was found.*{name} is '{value}'"):
        discover("cuda", stand_in.environment | hiding)


def test_a_driver_that_does_not_load_is_explained(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("The loader stops here, short of any real driver.")
    with pytest.raises(Unavailable, match=r"^no CUDA device was found.*could not be loaded"):
        discover("cuda", {"LD_LIBRARY_PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""})


def test_a_driver_too_old_for_our_cubins_is_explained(make_stand_in):
    with pytest.raises(Unavailable, match=r"supports CUDA 11\.8.*upgrade the driver"):
        discover("cuda", make_stand_in(cuda_version=11080).environment)


def test_the_first_driver_of_our_major_version_serves(make_stand_in):
    oldest = make_stand_in(cuda_version=driver.CUDA_VERSION // 1000 * 1000)
    with Bench(discover("cuda", oldest.environment)[0], oldest.environment) as bench:
        assert increment(bench).arrays["x"][0] == 1


def test_a_missing_extra_is_named(stand_in):
    with FreshProcess(stand_in.environment) as process:
        process.call(process_facts.hide_module, "cuda.bindings")
        with pytest.raises(Unavailable, match=r"^no CUDA device.*pip install '\.\[cuda12\]'"):
            process.call(discover_here, "cuda")


def test_a_gpu_keeps_its_id_without_nvml(stand_in):
    with FreshProcess(stand_in.environment) as process:
        process.call(process_facts.hide_module, "pynvml")
        info = process.call(discover_here, "cuda")[1]
    assert (info.id, info.model, info.driver) == (SECOND, "isotune stand-in GPU", "")


def test_a_worker_touches_only_its_gpu_breaks_no_rule_and_leaves_nothing(make_stand_in):
    info = discover("cuda", make_stand_in().environment)[1]
    stand_in = make_stand_in()
    with Bench(info, stand_in.environment) as bench:
        increment(bench)
        other, ours = stand_in.read()
        assert (other.initializations, other.contexts) == (0, ())
        assert [(c.pid, c.launches, c.memory) for c in ours.live_contexts] == [(bench.pid, 1, 0)]
        bench.close_device()
        ours = stand_in.read()[1]
        assert (ours.live_contexts, ours.refusals) == ((), 0)


def test_a_gpu_that_is_gone_is_not_replaced_by_another(make_stand_in):
    info = discover("cuda", make_stand_in().environment)[1]
    with pytest.raises(Unavailable, match=f"{SECOND} is no longer there"):
        Bench(info, make_stand_in(1).environment)


def test_memory_is_shared_between_processes_and_freed_by_death(make_stand_in):
    stand_in = make_stand_in([Gpu.numbered(0, memory=2**20)])
    (info,) = discover("cuda", stand_in.environment)
    with Bench(info, stand_in.environment) as hog, Bench(info, stand_in.environment) as bench:
        hog.hold_memory(700_000)
        assert stand_in.read()[0].memory_used == 700_000
        assert increment(bench, scratch={"more": 700_000}).outcome is Outcome.OUT_OF_MEMORY
        hog.kill()
        assert [context.live for context in stand_in.read()[0].contexts] == [False, True]
        assert increment(bench, scratch={"more": 700_000}).arrays["x"][0] == 1


def test_a_name_that_nvml_garbles_is_taken_from_cuda(stand_in):
    stand_in.set_quirks(**WSL_DRIVER)
    info = discover("cuda", stand_in.environment)[0]
    assert info.model == "isotune stand-in GPU"
    assert info.driver == "580.0.0-stand-in"


@pytest.mark.parametrize(
    ("capability", "architecture"), [((8, 9), "sm_89"), ((9, 0), "sm_90a"), ((10, 0), "sm_100a")]
)
def test_a_gpu_is_compiled_for_with_all_its_features(make_stand_in, capability, architecture):
    stand_in = make_stand_in([Gpu.numbered(0, capability=capability)])
    [info] = discover("cuda", stand_in.environment)
    assert info.architecture == architecture
    with Bench(info, stand_in.environment) as bench:
        assert increment(bench).arrays["x"][0] == 1


def test_a_gpu_that_another_process_holds_exclusively_says_so(stand_in):
    stand_in.set_conditions(exclusive=True)
    info = discover("cuda", stand_in.environment)[0]
    with Bench(info, stand_in.environment), pytest.raises(Unavailable, match="exclusive-process"):
        Bench(info, stand_in.environment)
