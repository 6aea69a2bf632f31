"""The device contract on a real NVIDIA GPU. Needs pytest and a CUDA extra, and no TVM."""

import pytest

from isotune_runner.devices import monitor_of
from isotune_runner.errors import Unavailable
from tests.support.device_contract import suite
from tests.support.device_contract.bench import discover
from tests.support.gpu_cases.suite import FeatureContract, RunContract
from tests.support.shell import Shell


@pytest.fixture(scope="module", autouse=True)
def gpu():
    try:
        found = discover("cuda")[0]
    except Unavailable as error:
        pytest.skip(str(error))
    if monitor_of(found).usage().mps:
        pytest.skip("these tests make kernels fault, which under MPS can end other clients' jobs")
    return found


@pytest.fixture
def architecture(gpu):
    return gpu.architecture


@pytest.fixture
def shell(tmp_path, gpu):
    shell = Shell(tmp_path)
    shell.environment["CUDA_VISIBLE_DEVICES"] = gpu.id
    return shell


class TestDevice(suite.CudaContract):
    pass


class TestFaults(suite.CudaFaultContract):
    pass


class TestGuard(suite.GuardContract):
    pass


class TestRuns(RunContract):
    pass


class TestFeatures(FeatureContract):
    pass
