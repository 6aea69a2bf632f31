"""An open device in a process of its own, to which a test sends programs and arrays."""

import contextlib
import dataclasses
import functools
import time
from pathlib import Path

import numpy as np

from isotune.schema.trial import Outcome
from isotune_runner.build.cc import compile_library
from isotune_runner.build.nvrtc import compile_cubin
from isotune_runner.build.program import Launch, Program
from isotune_runner.devices import backend, guard_for
from isotune_runner.errors import CandidateError
from tests.support.device_contract.fresh_process import FreshProcess

LENGTH = 256

device = None
"""In the bench's process, the open device."""
guard = None


@dataclasses.dataclass
class Ran:
    arrays: dict
    seconds: float
    seconds_of_call: float


@dataclasses.dataclass
class Failed:
    outcome: Outcome
    message: str
    spoils_process: bool


class Bench(FreshProcess):
    def __init__(self, info, environment=None, *, guarded=False):
        super().__init__(environment)
        self.info = info
        try:
            self.call(_open, info, guarded)
        except BaseException:
            self.kill()
            raise

    def program(self, *launches, scratch=None):
        """One made of the contract's kernels."""
        return Program(kernels(self.info.kind, self.info.architecture), launches, scratch or {})

    def attempt(self, program, repeats=1, **arrays):
        """A `Ran`, with the arrays as the program left them, or a `Failed`."""
        return self.call(_attempt, program, repeats, arrays)

    def run(self, program, repeats=1, **arrays):
        ran = self.attempt(program, repeats, **arrays)
        assert isinstance(ran, Ran), ran
        return ran

    def hold_memory(self, size):
        self.call(_allocate, size)

    def close_device(self):
        self.call(_close)


def discover(kind, environment=None):
    with FreshProcess(environment) as process:
        return process.call(discover_here, kind)


def discover_here(kind):
    return backend(kind).discover()


def over_elements(kernel, *arguments):
    """A launch with a thread for each of `LENGTH` elements."""
    return Launch(kernel, arguments, grid=(LENGTH // 64, 1, 1), block=(64, 1, 1))


@functools.cache
def kernels(kind, architecture=""):
    suffix = {"cuda": "cu", "opencl": "cl", "cpu": "c"}[kind]
    source = Path(__file__).with_name(f"kernels.{suffix}").read_bytes()
    if kind == "cuda":
        return compile_cubin(source.decode(), architecture)
    return compile_library({"kernels.c": source}) if kind == "cpu" else source


def _open(info, guarded):
    global device, guard
    guard = guard_for(info) if guarded else None
    device = backend(info.kind).open_device(info)
    if guard:
        guard.attach()


def _allocate(size):
    device.allocate(size)


def _close():
    device.close()


def _attempt(program, repeats, arrays):
    sizes = {name: array.nbytes for name, array in arrays.items()} | dict(program.scratch)
    try:
        with contextlib.ExitStack() as stack:
            buffers = {
                name: stack.enter_context(contextlib.closing(device.allocate(size)))
                for name, size in sizes.items()
            }
            for name, array in arrays.items():
                buffers[name].write(array)
            executable = stack.enter_context(contextlib.closing(device.load(program, buffers)))
            before = time.perf_counter()
            seconds = executable.run(repeats)
            seconds_of_call = time.perf_counter() - before
            results = {name: np.empty(array.shape, array.dtype) for name, array in arrays.items()}
            for name, result in results.items():
                buffers[name].read(result)
            return Ran(results, seconds, seconds_of_call)
    except CandidateError as error:
        return Failed(error.outcome, str(error), error.spoils_process)
