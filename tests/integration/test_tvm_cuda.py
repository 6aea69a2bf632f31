"""TVM's CUDA schedules: compiled by real NVRTC, and their source run on the host."""

import dataclasses
import re
import struct

import pytest
from cuda.bindings import nvrtc

from isotune.schema.trial import Outcome
from isotune_runner.build import nvrtc as compiler
from isotune_runner.errors import CandidateError
from isotune_runner.workloads.tvm.scheduling import (
    cuda_source,
    gpu_program,
    stale_loads,
    tensor_cores,
)
from tests.support.cubins import machine_code
from tests.support.tvm_rig import cases, cuda_on_host, fixtures, running

compiled = fixtures.compiled

HALF_MATMUL = {"operator": "matmul", "shapes": [[64, 128], [128, 96]], "dtype": "float16"}


def assert_cubin(program, device):
    assert program.binary[:4] == b"\x7fELF"
    (machine,) = struct.unpack_from("<H", program.binary, 18)
    # The architecture is in the flags: their first byte, or their second in the newer ABI.
    architecture = program.binary[49 if program.binary[8] >= 8 else 48]
    assert (machine, f"sm_{architecture}") == (190, device.architecture)
    for launch in program.launches:
        assert f".text.{launch.kernel}\0".encode() in program.binary


def assert_right_on_host(workload, program, source):
    problem = workload.problem(7)
    running.assert_solved(problem, cuda_on_host.run(source, program, problem))


def ptx(source):
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    flags = [each.encode() for each in ("-arch=compute_80", *compiler._standing_flags())]
    assert nvrtc.nvrtcCompileProgram(program, len(flags), flags) == (0,)
    text = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, text)
    nvrtc.nvrtcDestroyProgram(program)
    return text.decode()


@pytest.fixture
def source_only(monkeypatch):
    """For tests of TVM's part alone, over more candidates than NVRTC has time for."""
    monkeypatch.setattr(gpu_program, "compile_cubin", lambda source, *_: source.encode())


@pytest.mark.parametrize(
    ("device", "dtype"),
    [(cases.SM_80, "float32"), (cases.SM_90, "float16")],
    ids=["sm_80", "sm_90"],
)
@pytest.mark.parametrize("operator", cases.OPERATORS)
def test_a_searched_schedule_builds_to_a_cubin_and_is_right(operator, device, dtype, compiled):
    workload = cases.load(device, operator=operator, dtype=dtype)
    program = workload.build(*cases.searched(workload, 1))
    assert_cubin(program, device)
    assert_right_on_host(workload, program, compiled[-1][0])


@pytest.mark.parametrize("device", [cases.SM_80, cases.SM_90], ids=["sm_80", "sm_90"])
@pytest.mark.parametrize("operator", cases.OPERATORS)
def test_the_untuned_schedule_builds_to_a_cubin(operator, device):
    workload = cases.load(device, operator=operator)
    program = workload.build(workload.default())
    assert_cubin(program, device)
    assert program.launches[0].kernel == f"{operator}_kernel"
    assert all(each.block[0] <= 256 and not each.shared_memory for each in program.launches)


def test_several_launches_take_their_arguments_in_the_kernels_order(compiled):
    workload = cases.load(cases.SM_80, operator="layer_norm")
    program = workload.build(workload.default())
    assert len(program.launches) == 3
    given = [each for each in program.launches[-1].arguments if each not in program.scratch]
    assert given == ["data", "out", "scale", "shift"]
    assert_right_on_host(workload, program, compiled[-1][0])


@pytest.mark.parametrize(
    ("accumulate", "count", "types"), [("float32", 3, "f32.f32"), ("float16", 1, "f16.f16")]
)
def test_tensor_cores_sum_in_the_type_asked_for(accumulate, count, types, compiled):
    workload = cases.load(cases.SM_80, **HALF_MATMUL, accumulate=accumulate)
    for candidate in cases.searched(workload, count):
        program = workload.build(candidate)
        source, _ = compiled[-1]
        assert candidate.parameters["tensorCores"] is True
        assert program.launches[0].shared_memory > 0
        assert set(re.findall(r"wmma\.mma\.sync\S*?m16n16k16\.(\S+)", ptx(source))) == {types}
        assert_right_on_host(workload, program, source)


@pytest.mark.parametrize("name", ["half_product", "byte_product"])
def test_a_users_product_runs_on_tensor_cores(name, compiled):
    workload = cases.load_function(cases.SM_90, name)
    assert_cubin(workload.build(*cases.searched(workload, 1)), cases.SM_90)
    assert "wmma::mma_sync" in compiled[-1][0]


def test_float32_sums_lower_only_with_the_workaround(source_only, monkeypatch):
    """When the second half fails, TVM has been fixed and the workaround can go."""
    workload = cases.load(cases.SM_80, **HALF_MATMUL)
    candidates = cases.searched(workload, 12)
    assert all(b"wmma::mma_sync" in workload.build(each).binary for each in candidates)

    monkeypatch.setattr(tensor_cores, "lowering_config", lambda function: {})
    with pytest.raises(CandidateError, match="tvm_access_ptr element type must match") as failure:
        for candidate in candidates:
            workload.build(candidate)
    assert failure.value.outcome is Outcome.BUILD_FAILED
    assert "\n" not in str(failure.value)


def test_an_unrolled_conversion_is_right_only_with_the_workaround(source_only, monkeypatch):
    """When the second half fails, TVM has been fixed and the workaround can go."""
    workload = cases.load(cases.SM_80, **HALF_MATMUL)
    candidate = next(
        each
        for each in cases.searched(workload, 3)
        if each.parameters["unroll"] == 1024 and each.parameters["sum.fetchWidth0"] == 4
    )
    program = workload.build(candidate)
    assert_right_on_host(workload, program, program.binary.decode())

    monkeypatch.setattr(stale_loads, "prevent", lambda kernels: kernels)
    with pytest.raises(AssertionError, match="out: values are wrong"):
        assert_right_on_host(workload, program, workload.build(candidate).binary.decode())


def test_a_gpu_without_tensor_cores_gets_plain_schedules():
    workload = cases.load(dataclasses.replace(cases.SM_80, architecture="sm_61"), **HALF_MATMUL)
    assert all("tensorCores" not in each.parameters for each in cases.searched(workload, 2))


@pytest.mark.parametrize(
    ("operator", "seed", "call"),
    [("dense", 3, rb"make_uint4\(weight_ptr"), ("conv2d", 11, rb"make_longlong4\((\d+, ){7}")],
    ids=["halves", "indices"],
)
def test_vectors_of_eight_compile_and_are_right(operator, seed, call, source_only):
    workload = cases.load(cases.SM_80, operator=operator, dtype="float16")
    programs = (workload.build(each) for each in cases.searched(workload, 8, seed))
    program = next(each for each in programs if re.search(call, each.binary))
    assert "wmma.mma.sync" in ptx(program.binary.decode())
    assert_right_on_host(workload, program, program.binary.decode())


def test_running_on_the_host_catches_a_missing_barrier(source_only):
    workload = cases.load(cases.SM_80, **HALF_MATMUL)
    programs = (workload.build(each) for each in cases.searched(workload, 8))
    program = next(each for each in programs if each.launches[0].block[1] > 1)
    racy = program.binary.decode().replace("__syncthreads();", "")
    with pytest.raises(AssertionError, match="out: values are wrong"):
        assert_right_on_host(workload, program, racy)


@pytest.mark.parametrize(
    "case",
    [{"operator": "softmax"}, {"operator": "matmul", "shapes": [[512, 1024], [1024, 512]]}],
    ids=["unrolled reductions", "static shared memory"],
)
def test_the_search_proposes_only_what_can_be_built(case, source_only):
    workload = cases.load(cases.SM_80, **case)
    assert all(workload.build(each).launches for each in cases.searched(workload, 10))


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"max_threads_per_block": 16}, "threads in a block, but A100 allows 16"),
        ({"max_shared_memory_per_block": 64}, "bytes of shared memory, but A100 allows 64"),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float16"], ids=["static", "dynamic"])
def test_a_schedule_beyond_the_devices_limits_is_not_compiled(dtype, limit, message, compiled):
    case = HALF_MATMUL | {"dtype": dtype}
    (candidate,) = cases.searched(cases.load(cases.SM_80, **case), 1)
    small = cases.load(dataclasses.replace(cases.SM_80, **limit), **case)
    with pytest.raises(CandidateError, match=rf"matmul_kernel needs \d+ {message}"):
        small.build(candidate)
    assert not compiled


@pytest.mark.parametrize("asked", [False, True])
def test_fast_math_only_if_asked(asked, compiled):
    workload = cases.load(cases.SM_80, operator="softmax", fastMath=asked)
    workload.build(workload.default())
    ((source, options),) = compiled
    assert ("--use_fast_math" in options) == asked
    assert re.search(r"\bexpf\(", source)


def test_libcudacxx_is_dropped_unless_a_kernel_uses_it(source_only, monkeypatch):
    workload = cases.load(cases.SM_80, operator="matmul")
    assert b"<cuda/std/" not in workload.build(workload.default()).binary
    repair = cuda_source.repair
    monkeypatch.setattr(cuda_source, "repair", lambda source: repair(source + "std::is_same"))
    assert b"<cuda/std/" in workload.build(workload.default()).binary


@pytest.mark.parametrize(("operator", "dtype"), [("conv2d", "float32"), ("matmul", "float16")])
def test_the_short_cuts_leave_the_machine_code_as_it_was(operator, dtype, compiled, monkeypatch):
    workload = cases.load(cases.SM_90, operator=operator, dtype=dtype)
    (candidate,) = cases.searched(workload, 1)
    monkeypatch.setattr(compiler, "_precompiled", compiler.PrecompiledHeaders())
    first, second = (machine_code(workload.build(candidate).binary) for _ in range(2))
    assert any(compiler._precompiled._files.values()) == (dtype == "float16")

    monkeypatch.setattr(gpu_program, "_LEFT_TO_NVRTC", {})
    monkeypatch.setattr(gpu_program, "_NVRTC_OPTIONS", ())
    monkeypatch.setattr(gpu_program, "_FIRST_WITH_MINIMAL", (99, 0))
    monkeypatch.setattr(cuda_source, "repair", cuda_source._with_eight_lanes)
    assert first == second == machine_code(workload.build(candidate).binary)
    assert "cse_v" not in compiled[0][0] and "cse_v" in compiled[-1][0]
