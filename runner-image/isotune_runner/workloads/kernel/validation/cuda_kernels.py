"""Holds each launch against what the compiler says of its kernel, as a driver would."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from isotune_runner.build.nvrtc import Compilation
from isotune_runner.build.program import Launch, Program
from isotune_runner.devices import checks
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import limits
from isotune_runner.workloads.kernel import cuda_program, cxx_signatures
from isotune_runner.workloads.kernel.configuration import Configuration

# Of one multiprocessor, on any GPU that we compile for. A warp gets registers 256 at a time.
_REGISTERS, _REGISTER_GRAIN = 65536, 256
_MOST_THREADS, _MOST_BLOCKS = 2048, 32


@dataclass(frozen=True)
class _Kernel:
    registers: int
    static_shared_memory: int
    directives: Mapping[str, tuple[int, ...]]
    """Those of its PTX, such as `maxntid` for `__launch_bounds__`."""


def check(
    program: Program,
    configuration: Configuration,
    files: Mapping[str, str],
    folder: Path,
    info: DeviceInfo,
) -> list[str]:
    """Raises `CandidateError`, and returns doubts."""
    limits.check_program(program, info)
    kernels, doubts = {each.kernel for each in program.launches}, list[str]()
    variables = {each.name: cxx_signatures.size_of(each.name) for each in program.symbols}
    probed = cuda_program.compile_source(
        configuration,
        files[configuration.spec.file],
        folder,
        info.architecture,
        [*kernels, *variables.values()],
        ["--ptxas-options=-v"],
    )
    for symbol in program.symbols:
        [room] = cxx_signatures.numbers(probed.lowered[variables[symbol.name]])
        checks.check_symbol(symbol, room)
    for launch in program.launches:
        entry = probed.lowered[launch.kernel]
        _check_resources(launch, _kernel(probed, entry), info)
        doubts += [
            f"{launch.kernel} copies the tensor map {name}, and TMA can't use a thread's copy; "
            "declare that parameter const __grid_constant__"
            for place, name in enumerate(launch.arguments)
            if name in program.tensor_maps and _is_copied(probed.ptx, f"{entry}_param_{place}")
        ]
    return doubts


def _is_copied(ptx: str, parameter: str) -> bool:
    return "__local_depot" in ptx and bool(re.search(rf"ld\.param\..*\[{parameter}\b", ptx))


def _kernel(compiled: Compilation, name: str) -> _Kernel:
    report = compiled.log.partition(f"Compiling entry function '{name}'")[2]
    used = re.search(r"Used (\d+) registers(?:.*? (\d+) bytes smem)?", report)
    heading = compiled.ptx.partition(f".entry {name}(")[2].partition("{")[0].partition(")")[2]
    directives = {
        word: (*map(int, numbers.split(",")), 1, 1)[:3]
        for word, numbers in re.findall(r"\.(\w+) +(\d+(?:, *\d+)*)", heading)
    }
    registers, shared = used.groups("0") if used else ("0", "0")
    return _Kernel(int(registers), int(shared), directives)


def _check_resources(launch: Launch, kernel: _Kernel, info: DeviceInfo) -> None:
    threads, shared = math.prod(launch.block), launch.shared_memory + kernel.static_shared_memory
    checks.check_shared_memory(launch, shared, info)
    if threads > (most := math.prod(kernel.directives.get("maxntid", [threads]))):
        reason = f"a block of {threads} threads exceeds its __launch_bounds__ of {most}"
        raise checks.launch_failure(launch, reason)
    grains = math.ceil(kernel.registers * info.warp_size / _REGISTER_GRAIN)
    registers = grains * _REGISTER_GRAIN * math.ceil(threads / info.warp_size)
    if registers > _REGISTERS:
        raise checks.launch_failure(
            launch,
            f"{threads} threads of {kernel.registers} registers need more than a block's "
            f"{_REGISTERS}; use fewer threads, or __launch_bounds__",
        )
    if fixed := kernel.directives.get("reqnctapercluster"):
        if launch.cluster not in (None, fixed):
            reason = f"the cluster {launch.cluster} differs from its __cluster_dims__ of {fixed}"
            raise checks.launch_failure(launch, reason)
        limits.check_cluster(launch, fixed, info)
    if launch.cooperative:
        # No GPU holds more. Some hold fewer, which only their driver can tell.
        by_memory = (info.max_shared_memory_per_block + 1024) // max(shared, 1)
        room = min(
            _MOST_BLOCKS, _MOST_THREADS // threads, _REGISTERS // max(registers, 1), by_memory
        )
        limits.check_cooperative(launch, room, info)
