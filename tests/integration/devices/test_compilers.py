import ctypes
import subprocess
import sys

import pytest

from isotune.schema.trial import Outcome
from isotune_runner.build.cc import compile_library, compile_object, link_library
from isotune_runner.build.nvrtc import compile_cubin
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from tests.support.device_contract import process_facts
from tests.support.device_contract.fresh_process import FreshProcess

TENSOR_CORES = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda/std/cstdint>
#include <mma.h>
using namespace nvcuda::wmma;
extern "C" __global__ void square(const half *x, float *out) {
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    fragment<matrix_b, 16, 16, 16, half, row_major> b;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(a, x, 16);
    load_matrix_sync(b, x, 16);
    mma_sync(sum, a, b, sum);
    store_matrix_sync(out, sum, 16, mem_row_major);
}
"""
SINE = 'extern "C" __global__ void sine(float *x) { *x = sinf(*x); }'


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90", "sm_90a"])
def test_tensor_core_source_compiles_with_the_wheels_headers(architecture):
    cubin = compile_cubin(TENSOR_CORES, architecture)
    assert cubin.startswith(b"\x7fELF") and b".text.square" in cubin


def test_fast_math_is_off_unless_asked_for():
    # The accurate sine carries its own range reduction; the fast one is an instruction.
    assert len(compile_cubin(SINE, "sm_90")) > len(
        compile_cubin(SINE, "sm_90", ["--use_fast_math"])
    )


@pytest.mark.parametrize(
    ("source", "options", "text"),
    [
        ("__global__ void f() { undeclared_name; }", [], "undeclared_name"),
        (SINE, ["--no-such-option"], "--no-such-option"),
        (SINE, ["-dlto"], "made no cubin"),
    ],
)
def test_nvrtc_failures_carry_the_log(source, options, text):
    with pytest.raises(CandidateError, match=text) as caught:
        compile_cubin(source, "sm_90", options)
    assert caught.value.outcome is Outcome.BUILD_FAILED


def test_an_unknown_architecture_is_not_the_candidates_fault():
    with pytest.raises(Unavailable, match="can't compile for 'sm_35'"):
        compile_cubin(SINE, "sm_35")


def test_missing_nvrtc_is_named_with_its_install_command():
    with FreshProcess() as process:
        process.call(process_facts.hide_module, "cuda.bindings")
        with pytest.raises(Unavailable, match=r"pip install '\.\[cuda12\]'"):
            process.call(compile_cubin, SINE, "sm_90")


def test_sources_headers_and_options_make_one_library(tmp_path):
    files = {
        "-main.c": b'#include "in/rand.h"\nint answer(void) { return rand() + MORE; }',
        "in/rand.h": b"int rand(void);",
        "in/rand.c": b"int rand(void) { return 40; }",  # The library's own, not libc's.
    }
    (tmp_path / "answer.so").write_bytes(compile_library(files, ["-DMORE=2"]))
    assert ctypes.CDLL(str(tmp_path / "answer.so")).answer() == 42


@pytest.mark.parametrize(("call", "needs_libc"), [("free(p), 1", False), ("exp(*p)", True)])
def test_the_c_library_is_linked_only_if_a_functions_version_may_matter(tmp_path, call, needs_libc):
    source = f"#include <math.h>\n#include <stdlib.h>\nint f(double *p) {{ return {call}; }}"
    library = link_library({"f.o": compile_object({"f.c": source.encode()}, [], "f.c")})
    assert (b"GLIBC_" in library) == needs_libc
    (tmp_path / "f.so").write_bytes(library)
    zero = ctypes.byref(ctypes.c_double()) if needs_libc else None
    assert ctypes.CDLL(str(tmp_path / "f.so")).f(zero) == 1


def test_cc_failures_carry_the_log():
    with pytest.raises(CandidateError, match=r"bad\.c:1.*undeclared_name") as caught:
        compile_library({"bad.c": b"int f(void) { return undeclared_name; }"})
    assert caught.value.outcome is Outcome.BUILD_FAILED


def test_cc_may_hold_arguments(monkeypatch):
    monkeypatch.setenv("CC", "cc -DNAME=from_the_variable")
    assert b"from_the_variable" in compile_library({"f.c": b"void NAME(void) {}"})


def test_a_missing_c_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(Unavailable, match="'no-such-compiler' was not found; install"):
        compile_library({"f.c": b""})


def test_a_file_must_stay_in_the_build_folder():
    with pytest.raises(WorkloadError, match="must be a relative path"):
        compile_library({"../f.c": b""})


def test_a_fast_math_library_leaves_the_process_its_subnormal_numbers(tmp_path):
    library = tmp_path / "fast.so"
    library.write_bytes(compile_library({"f.c": b"void f(void) {}"}, ["-ffast-math"]))
    probe = f"import ctypes; ctypes.CDLL({str(library)!r}); print(float('1e-300') * 1e-10)"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "1e-310\n"
