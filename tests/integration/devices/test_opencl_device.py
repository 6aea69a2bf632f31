from types import SimpleNamespace

import numpy as np
import pytest

from isotune.schema.trial import Outcome
from isotune_runner.build.program import Launch, Program
from isotune_runner.devices.opencl import backend as opencl
from isotune_runner.errors import Unavailable
from tests.support.device_contract import process_facts, suite
from tests.support.device_contract.bench import discover, discover_here
from tests.support.device_contract.fresh_process import FreshProcess


class TestPocl(suite.GridContract):
    kind = "opencl"

    @pytest.fixture(scope="class")
    @classmethod
    def environment(cls, tmp_path_factory):
        # Nobody can write under /proc, not even root. The loader adds the PoCL in pyopencl's
        # wheel to the vendors that it is shown, so this machine's own drivers stay out.
        return {
            "HOME": "/proc/no-home",
            "XDG_CACHE_HOME": "/proc/no-home/.cache",
            "TMPDIR": str(tmp_path_factory.mktemp("opencl")),
            "OCL_ICD_VENDORS": str(tmp_path_factory.mktemp("no-vendors")),
        }

    def test_pocl_has_one_pinned_thread_for_each_core(self, bench):
        affinities = bench.call(process_facts.thread_affinities)
        assert {tuple(each) for each in affinities} == {bench.info.cores}
        assert bench.call(process_facts.pocl_compute_units) == len(bench.info.cores)

    def test_the_compilers_log_is_reported(self, bench):
        program = Program(b"__kernel void f() { undeclared_name; }", (Launch("f", ()),))
        self.expect(bench, program, Outcome.BUILD_FAILED, "undeclared_name")

    def test_options_reach_the_compiler_and_vector_functions_work(self, bench):
        source = b"__kernel void f(__global float16 *x) { *x = exp(*x) * FACTOR; }"
        program = Program(source, (Launch("f", ("x",)),), options=("-DFACTOR=3",))
        x = np.linspace(-1, 1, 16, dtype=np.float32)
        np.testing.assert_allclose(bench.run(program, x=x).arrays["x"], 3 * np.exp(x), rtol=1e-5)

    def test_too_much_static_local_memory_is_refused(self, bench):
        source = b"""__kernel void f(__global int *x) {
            volatile __local int kept[1 << 24];
            kept[x[0]] = 1;
            x[1] = kept[x[2]];
        }"""
        program = Program(source, (Launch("f", ("x",)),))
        self.expect(bench, program, Outcome.LAUNCH_FAILED, "bytes of shared memory")


def test_gpus_rank_before_other_devices(monkeypatch):
    kinds = SimpleNamespace(CPU=2, GPU=4, ACCELERATOR=8)

    def vendor_of(name, kind, available=True):
        vendor = SimpleNamespace(name=name, get_devices=lambda: [device])
        device = SimpleNamespace(
            name=name,
            type=kind,
            platform=vendor,
            available=available,
            compiler_available=True,
            extensions="",
            driver_version="1",
            max_work_group_size=256,
            local_mem_size=32768,
        )
        return vendor

    vendors = [
        vendor_of("cpu", kinds.CPU),
        vendor_of("accelerator", kinds.ACCELERATOR),
        vendor_of("unplugged", kinds.GPU, available=False),
        vendor_of("gpu", kinds.GPU),
    ]
    cl = SimpleNamespace(Error=OSError, device_type=kinds, get_platforms=lambda: vendors)
    monkeypatch.setattr(opencl, "pyopencl", lambda: cl)
    found = opencl.discover()
    assert [(each.model, each.on_host) for each in found] == [
        ("gpu", False),
        ("accelerator", False),
        ("cpu", True),
    ]
    assert len({each.id for each in found}) == 3


def test_no_device_is_explained(tmp_path):
    with pytest.raises(Unavailable, match="no OpenCL device was found: install"):
        discover("opencl", {"POCL_DEVICES": "none", "OCL_ICD_VENDORS": str(tmp_path)})


def test_a_missing_extra_is_named():
    with FreshProcess() as process:
        process.call(process_facts.hide_module, "pyopencl")
        with pytest.raises(Unavailable, match=r"pip install '\.\[opencl\]'"):
            process.call(discover_here, "opencl")
