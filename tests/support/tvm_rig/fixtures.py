"""Fixtures that a test module imports by name."""

import pytest

from isotune_runner import devices
from isotune_runner.workloads.tvm.scheduling import gpu_program


@pytest.fixture(scope="module", params=["cpu", "opencl"])
def device(request):
    """The description of a real device, and the device itself."""
    backend = devices.backend(request.param)
    info = backend.discover()[0]
    opened = backend.open_device(info)
    yield info, opened
    opened.close()


@pytest.fixture
def compiled(monkeypatch):
    """The source and options of each call to NVRTC, which still does its work."""
    calls = []
    compile_cubin = gpu_program.compile_cubin

    def record(source, architecture, options):
        calls.append((source, options))
        return compile_cubin(source, architecture, options)

    monkeypatch.setattr(gpu_program, "compile_cubin", record)
    return calls
