"""OpenCL devices, through pyopencl. A program's binary is source, compiled when it is loaded."""

import contextlib
import os
import platform
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from isotune.schema.trial import Outcome
from isotune_runner.build.diagnostics import with_headline
from isotune_runner.build.program import Launch, Program
from isotune_runner.devices import checks, host, signatures
from isotune_runner.devices.base import Buffer, DeviceInfo, SpinBinary
from isotune_runner.devices.opencl.compiler import Compiler
from isotune_runner.devices.opencl.pocl_cpu_name import correct_cpu_name
from isotune_runner.devices.opencl.runtime import device_uuid, limit_pocl_threads, pyopencl
from isotune_runner.errors import CandidateError, Unavailable

# Drivers block a thread that queues too far ahead, and a held queue would then never drain.
_MAX_HELD_LAUNCHES = 128
# Some drivers give the size of their first level of cache, rather than their last.
_LEAST_FLUSHED = 128 * 2**20
_SPIN = """
__kernel void isotune_spin(__global ulong* out, ulong length) {
    ulong state = length;
    for (ulong step = 0; step < length; step++)
        state = (state ^ (state >> 7)) * 6364136223846793005UL;
    *out = state;
}
"""


def discover() -> list[DeviceInfo]:
    """GPUs first, then other accelerators, then the host's processor."""
    return [info for info, _ in _devices(pyopencl())]


def preload() -> None:
    """A driver does not survive a fork."""


def build_target(architecture: str | None) -> DeviceInfo:
    """A driver compiles only in a context. One on the host disturbs no GPU."""
    found = discover()
    chosen = next((each for each in found if each.on_host), found[0])
    return replace(chosen, cores=chosen.cores[:1])


def spin_kernel(info: DeviceInfo) -> SpinBinary:
    return SpinBinary(_SPIN.encode(), has_clock=False)


def open_device(info: DeviceInfo) -> "OpenClDevice":
    if info.on_host:
        host.pin(info.cores)
        limit_pocl_threads(len(info.cores))
    elif info.id.startswith("GPU-"):
        os.environ["CUDA_VISIBLE_DEVICES"] = info.id  # NVIDIA's OpenCL heeds it too.
    cl = pyopencl()
    for found, device in _devices(cl):
        # The runner renames a device on the host after the cores that it gives it.
        same_name = (found.model, found.driver) == (info.model, info.driver)
        if (found.on_host and same_name) if info.on_host else found.id == info.id:
            if info.on_host:
                host.pin(info.cores)  # A driver may have placed its threads itself.
                correct_cpu_name(device)
            return OpenClDevice(cl, device, info)
    raise Unavailable(f"the OpenCL device {info.id} ({info.model}) is no longer there")


def _devices(cl: Any) -> list[tuple[DeviceInfo, Any]]:
    devices = []
    with contextlib.suppress(cl.Error):  # Having no platform, or no device, is an error there.
        for vendor in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                devices += [d for d in vendor.get_devices() if d.available and d.compiler_available]
    if not devices:
        raise Unavailable(
            "no OpenCL device was found: install your GPU's OpenCL driver, or run "
            "`pip install 'pyopencl[pocl]'` to use the CPU as one"
        )
    kinds = cl.device_type
    devices.sort(key=lambda d: (not d.type & kinds.GPU, bool(d.type & kinds.CPU)))
    return [(_describe(cl, device, place), device) for place, device in enumerate(devices)]


def _describe(cl: Any, device: Any, place: int) -> DeviceInfo:
    extensions = device.extensions.split()
    on_host = bool(device.type & cl.device_type.CPU) and not device.type & cl.device_type.GPU
    cores = host.allowed_cores() if on_host else ()
    if on_host:
        identity = host.device_id(cores)
    elif unique := device_uuid(device):
        identity = f"GPU-{unique}"  # As NVML spells it: one GPU has one id under both back ends.
    else:
        identity = f"{platform.node()}/opencl-{place}"
    warp_size = 1
    if "cl_nv_device_attribute_query" in extensions:
        warp_size = device.warp_size_nv
    elif "cl_amd_device_attribute_query" in extensions and not on_host:
        warp_size = device.wavefront_width_amd
    return DeviceInfo(
        kind="opencl",
        id=identity,
        model=device.name.strip(),
        on_host=on_host,
        cores=cores,
        max_threads_per_block=device.max_work_group_size,
        max_shared_memory_per_block=device.local_mem_size,
        warp_size=warp_size,
        supports_float16="cl_khr_fp16" in extensions,
        driver=f"{device.platform.name.strip()} {device.driver_version.strip()}",
    )


@contextlib.contextmanager
def _failing_as(cl: Any, outcome: Outcome, doing: str) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        if isinstance(error, cl.MemoryError):
            outcome = Outcome.OUT_OF_MEMORY
        # OpenCL leaves a context undefined once a command has failed while it ran.
        spoils = outcome is Outcome.CRASHED
        raise CandidateError(outcome, f"{doing}: {error}", spoils_process=spoils) from None


class OpenClBuffer:
    def __init__(self, cl: Any, queue: Any, size: int, ahead: int = 0) -> None:
        self._cl, self._queue, self._size, self._ahead = cl, queue, size, ahead
        if ahead + size > queue.device.max_mem_alloc_size:
            raise CandidateError(
                Outcome.OUT_OF_MEMORY,
                f"a buffer of {size} bytes exceeds the device's {queue.device.max_mem_alloc_size}",
            )
        with _failing_as(cl, Outcome.OUT_OF_MEMORY, f"allocating {size} bytes"):
            whole = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, ahead + max(size, 1))
            # Drivers allocate on first use, which would fail, or take time, inside a launch.
            cl.enqueue_copy(queue, whole, np.zeros(1, np.uint8))
            self._whole = whole
            self.memory = whole.get_sub_region(ahead, max(size, 1)) if ahead else whole

    def write(self, source: NDArray[Any], offset: int = 0) -> None:
        checks.check_transfer(source, self._size - offset)
        if source.nbytes:
            flat = np.ascontiguousarray(source).reshape(-1).view(np.uint8)
            self._copy(self._whole, flat, dst_offset=self._ahead + offset)

    def read(self, destination: NDArray[Any], offset: int = 0) -> None:
        checks.check_transfer(destination, self._size - offset, into_array=True)
        if destination.nbytes:
            flat = destination.reshape(-1).view(np.uint8)
            self._copy(flat, self._whole, src_offset=self._ahead + offset)

    def _copy(self, destination: Any, source: Any, **offset: int) -> None:
        with _failing_as(self._cl, Outcome.CRASHED, "copying a buffer"):
            self._cl.enqueue_copy(self._queue, destination, source, is_blocking=True, **offset)

    def close(self) -> None:
        # pyopencl releases it with the last reference.
        self.memory, self._whole, self._size = None, None, 0


class OpenClExecutable:
    host_seconds = 0.0

    def __init__(
        self,
        cl: Any,
        queue: Any,
        info: DeviceInfo,
        compiler: Compiler,
        program: Program,
        buffers: Mapping[str, OpenClBuffer],
    ) -> None:
        self._cl, self._queue, self._info = cl, queue, info
        # A kernel does not keep its arguments alive.
        self._memory = {name: buffer.memory for name, buffer in buffers.items()}
        self._memory |= program.scalars
        try:
            with _failing_as(cl, Outcome.BUILD_FAILED, "compiling"):
                built, parameters = compiler.build(program, queue)
        except CandidateError as error:
            log = with_headline(str(error))
            log = program.macros.explained(log) if program.macros else log
            raise CandidateError(error.outcome, log) from None
        for launch in program.launches:
            taken = parameters.get(launch.kernel, [])
            # With a wrong count, the places mean nothing, and binding says so.
            if len(taken) == len(launch.arguments) + bool(launch.shared_memory):
                signatures.check(launch, taken, program.types)
        self._launches = [self._bind(built, launch) for launch in program.launches]

    def _bind(self, built: Any, launch: Launch) -> tuple[Launch, Any, tuple[int, ...]]:
        cl = self._cl
        checks.check_geometry(launch, self._info)
        if launch.kernel not in built.kernel_names.split(";"):
            raise checks.missing_kernel(launch)
        with _failing_as(cl, Outcome.LAUNCH_FAILED, f"can't launch {launch.kernel}"):
            kernel = cl.Kernel(built, launch.kernel)
            # OpenCL's form of dynamic shared memory is a last, `__local` parameter.
            local = [cl.LocalMemory(launch.shared_memory)] if launch.shared_memory else []
            checks.check_argument_count(launch, kernel.num_args - len(local))
            given = [(name, self._memory[name]) for name in launch.arguments]
            for index, (name, value) in enumerate(given + [("sharedMemory", e) for e in local]):
                unfit = f"can't launch {launch.kernel}: check the type and place of {name}"
                with _failing_as(cl, Outcome.LAUNCH_FAILED, unfit):
                    kernel.set_arg(index, value)
            used = kernel.get_work_group_info(
                cl.kernel_work_group_info.LOCAL_MEM_SIZE, self._queue.device
            )
        checks.check_shared_memory(launch, used, self._info)  # PoCL would abort the process.
        threads = tuple(g * b for g, b in zip(launch.grid, launch.block, strict=True))
        return launch, kernel, threads

    def run(self, repeats: int) -> float:
        if not self._launches:
            return 0.0
        batch = max(1, _MAX_HELD_LAUNCHES // len(self._launches))
        return sum(self._run_held(min(batch, repeats - done)) for done in range(0, repeats, batch))

    def _run_held(self, repeats: int) -> float:
        """Queues all launches behind a gate, so that the device never waits for Python."""
        cl = self._cl
        gate = cl.UserEvent(self._queue.context)
        events: list[Any] = []
        try:
            for launch, kernel, threads in self._launches * repeats:
                with _failing_as(cl, Outcome.LAUNCH_FAILED, f"can't launch {launch.kernel}"):
                    after = None if events else [gate]
                    events.append(
                        cl.enqueue_nd_range_kernel(
                            self._queue, kernel, threads, launch.block, wait_for=after
                        )
                    )
        finally:
            with _failing_as(cl, Outcome.CRASHED, "running the kernels"):
                gate.set_status(cl.command_execution_status.COMPLETE)
                if events:
                    cl.wait_for_events(events)
        with _failing_as(cl, Outcome.CRASHED, "reading the device's clock"):
            return 1e-9 * int(events[-1].profile.end - events[0].profile.start)

    def close(self) -> None:
        self._launches, self._memory = [], {}


class OpenClDevice:
    def __init__(self, cl: Any, device: Any, info: DeviceInfo) -> None:
        self._cl, self._info = cl, info
        try:
            self._queue = cl.CommandQueue(
                cl.Context([device]), properties=cl.command_queue_properties.PROFILING_ENABLE
            )
        except cl.Error as error:
            raise Unavailable(f"the OpenCL device {info.model} does not open: {error}") from None
        self._compiler = Compiler(cl)
        self._evictor = host.Evictor()
        self._filler: OpenClBuffer | None = None

    def allocate(self, size: int, ahead: int = 0) -> OpenClBuffer:
        return OpenClBuffer(self._cl, self._queue, size, ahead)

    def load(self, program: Program, buffers: Mapping[str, Buffer]) -> OpenClExecutable:
        ours = cast(Mapping[str, OpenClBuffer], buffers)
        return OpenClExecutable(self._cl, self._queue, self._info, self._compiler, program, ours)

    def tick(self) -> float:
        return 1e-9 * int(self._queue.device.profiling_timer_resolution)

    def flush_cache(self) -> None:
        if self._info.on_host:
            self._evictor.evict()
            return
        device = self._queue.device
        size = max(2 * device.global_mem_cache_size, _LEAST_FLUSHED)
        size = min(size, device.max_mem_alloc_size, device.global_mem_size // 8) // 4 * 4
        self._filler = self._filler or self.allocate(size)
        with _failing_as(self._cl, Outcome.CRASHED, "flushing the cache"):
            self._cl.enqueue_fill_buffer(
                self._queue, self._filler.memory, np.uint32(0), 0, size
            ).wait()

    def close(self) -> None:
        self._queue = self._filler = None
