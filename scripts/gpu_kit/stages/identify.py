"""Says what the GPU and its software are, and shows that it really runs code."""

import dataclasses
import platform
import secrets
from importlib import metadata

import numpy as np

from isotune_runner.build import nvrtc
from isotune_runner.build.program import Launch, Program
from isotune_runner.devices import monitor_of
from scripts.gpu_kit.stages import Stage
from tests.support.device_contract.bench import Bench, Ran

_HOSTS_OWN = ("torch", "triton", "cuda-bindings", "numpy", "scipy")


def run(stage: Stage) -> None:
    gpu, versions = stage.gpu, {name: _version(name) for name in _HOSTS_OWN}
    stage.save(dataclasses.asdict(gpu) | {"versions": versions})
    stage.say(f"{gpu.model}, {gpu.architecture}, {gpu.multiprocessors} SMs, driver {gpu.driver}")
    stage.say(f"{gpu.id} on {platform.node()}, Linux {platform.release()}")
    found = ", ".join(f"{name} {version}" for name, version in versions.items())
    stage.say(
        "Python {}, NVRTC {}.{}, {}".format(platform.python_version(), *nvrtc.version(), found)
    )
    shared = monitor_of(gpu).usage().shared
    stage.require(not shared, f"this is {shared}, and not a whole GPU")

    # No stand-in can know a kernel that was made up just now.
    name, secret = f"proof_{secrets.token_hex(8)}", secrets.randbits(31)
    source = f'extern "C" __global__ void {name}(int *x) {{ *x ^= {secret}; }}'
    program = Program(nvrtc.compile_cubin(source, gpu.architecture), (Launch(name, ("x",)),))
    with Bench(gpu) as bench:
        ran = bench.attempt(program, x=np.ones(1, np.int32))
    is_real = isinstance(ran, Ran) and ran.arrays["x"][0] == 1 ^ secret
    stage.require(
        is_real, "this is no working GPU: it did not run a new kernel. No time below is a GPU's"
    )
    if not is_real:
        print(ran)


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "is missing"
