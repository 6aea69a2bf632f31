"""What the tests of the timer and the guard call in a bench's process."""

import contextlib
import ctypes
import mmap
import os
import threading
import time

import numpy as np

from isotune_runner.build.program import Launch, Program
from isotune_runner.devices import backend, guard_for
from isotune_runner.errors import CandidateError
from tests.support.device_contract import bench as remote
from tests.support.device_contract.bench import LENGTH, Bench, kernels, over_elements

_held = contextlib.ExitStack()


@contextlib.contextmanager
def loaded(info, launch, contents):
    program = Program(kernels("cuda", info.architecture), (launch,))
    with contextlib.closing(remote.device.allocate(contents.nbytes)) as buffer:
        buffer.write(contents)
        with contextlib.closing(remote.device.load(program, {"x": buffer})) as executable:
            yield executable, buffer


def time_increments(info, batches, cold=False):
    """The seconds of each batch, and how many launches ran in all."""
    x, seconds = np.zeros(LENGTH, np.float32), []
    with loaded(info, over_elements("increment", "x"), x) as (executable, buffer):
        for repeats in batches:
            if cold:
                remote.device.flush_cache()
            seconds.append(executable.run(repeats))
        buffer.read(x)
    return seconds, x[0]


def tick():
    return remote.device.tick()


def host_seconds(info):
    """Of a first run, and of a second."""
    launch, found = over_elements("increment", "x"), []
    with loaded(info, launch, np.zeros(LENGTH, np.float32)) as (executable, _):
        for _ in range(2):
            executable.run(1)
            found.append(executable.host_seconds)
    return found


def refusal_behind_a_hold(info):
    x = np.zeros(LENGTH, np.float32)
    with loaded(info, over_elements("increment", "x"), x) as (executable, _):
        executable.run(1)
        # No manifest can make a launch work once and then be refused, so this empties its grid.
        ((launch, call),) = executable._calls
        function, _, *rest = call.args
        executable._calls[:] = [(launch, lambda: call.func(function, 0, *rest))]
        try:
            executable.run(1)
        except CandidateError as error:
            return str(error)
    return "it ran"


def watch(info):
    """Makes the guard, and opens no device."""
    remote.guard = guard_for(info)


def open_and_attach(info):
    # In a thread that lives on, whose ID some drivers then list.
    opened = threading.Event()

    def hold_open():
        backend("cuda").open_device(info)
        opened.set()
        threading.Event().wait()

    threading.Thread(target=hold_open, daemon=True).start()
    opened.wait()
    remote.device = backend("cuda").open_device(info)
    remote.guard.attach()


def stretch(info=None):
    """What the guard saw, and its findings. With `info`, a kernel runs meanwhile."""
    remote.guard.begin()
    remote.guard.before()
    if info:
        time_increments(info, [1, 1])
    return remote.guard.after(), remote.guard.findings()


def first_alarm(seconds, info=None):
    """Of the stretches in that time, and in one more that starts after it."""
    end = time.monotonic() + seconds
    while True:
        is_last = time.monotonic() > end
        if (seen := stretch(info)[0]) or is_last:
            return seen
        time.sleep(0.05)


def map_managed_memory(size):
    """As a driver does for cuMemAllocManaged, until `let_go`."""
    with os.fdopen(ctypes.CDLL(None).memfd_create(b"/dev/nvidia-uvm", 1), "r+b") as file:
        file.truncate(size)
        _held.enter_context(mmap.mmap(file.fileno(), size))


def look():
    return remote.guard.look()


def becomes_quiet():
    end = time.monotonic() + 30
    while look() and time.monotonic() < end:
        time.sleep(0.1)
    return not look()


@contextlib.contextmanager
def intruder(info, environment=None, rest=0.0):
    """A process that keeps the GPU busy, but for so many seconds after each kernel."""
    with Bench(info, environment) as bench:
        bench.call(_start_churning, info, rest)
        yield bench


def start_busy_child(info):
    return _held.enter_context(intruder(info)).pid


def let_go():
    _held.close()


def _start_churning(info, rest):
    started = threading.Event()

    def churn():
        remote.device = backend("cuda").open_device(info)
        steps = np.array([2_000_000], np.uint32)
        with loaded(info, Launch("churn", ("x",)), steps) as (executable, buffer):
            while True:
                buffer.write(steps)
                executable.run(1)
                started.set()
                time.sleep(rest)

    threading.Thread(target=churn, daemon=True).start()
    started.wait()
