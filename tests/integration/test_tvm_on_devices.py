"""TVM's schedules, run for real on the CPU and on OpenCL."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from tests.support.tvm_rig import cases, fixtures, running

device = fixtures.device


def solve(opened, workload, candidates):
    problem = workload.problem(2**64 + 5)
    programs = [workload.build(each) for each in candidates]
    for program in programs:
        running.assert_solved(problem, running.run(opened, program, problem))
    return programs


@pytest.mark.parametrize("operator", cases.OPERATORS)
def test_untuned_and_searched_schedules_match_numpy(device, operator):
    info, opened = device
    workload = cases.load(info, operator=operator)
    programs = solve(opened, workload, [workload.default(), *cases.searched(workload, 2)])
    assert {each.launches[0].kernel for each in programs} == {f"{operator}_kernel"}


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("accumulate", ["float32", "float16"])
@pytest.mark.parametrize("operator", ["matmul", "conv2d", "softmax", "layer_norm"])
def test_float16_matches_numpy(device, operator, accumulate):
    info, opened = device
    workload = cases.load(info, operator=operator, dtype="float16", accumulate=accumulate)
    solve(opened, workload, cases.searched(workload, 1))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("operator", ["matmul", "softmax", "layer_norm"])
def test_a_kernel_that_sums_in_float16_fails_the_check_for_float32_sums(device, operator):
    info, opened = device
    shapes = [[16, 512], [512, 16]] if operator == "matmul" else [[16, 512]]
    case = {"operator": operator, "shapes": shapes, "dtype": "float16"}
    problem = cases.load(info, **case).problem(0)
    sloppy = cases.load(info, **case, accumulate="float16")
    output = running.run(opened, sloppy.build(sloppy.default()), problem)["out"]
    assert running.accepts(sloppy.problem(0).arguments[-1], output)
    assert not running.accepts(problem.arguments[-1], output)


@pytest.mark.parametrize(
    "case",
    [
        {"operator": "softmax", "shapes": [[100]]},
        {"operator": "layer_norm", "shapes": [[5, 1], [1], [1]]},
        {"operator": "matmul", "shapes": [[1, 1], [1, 1]]},
        {"operator": "softmax", "fastMath": True},
    ],
    ids=["one row", "one column", "one element", "fast math"],
)
def test_edge_cases_match_numpy(device, case):
    info, opened = device
    workload = cases.load(info, **case)
    solve(opened, workload, [workload.default()])


@pytest.mark.parametrize("device", ["opencl"], indirect=True)
def test_several_launches_share_scratch_buffers(device):
    info, opened = device
    workload = cases.load(info, operator="softmax", shapes=[[8, 512]])
    untuned, *searched = solve(opened, workload, [workload.default(), *cases.searched(workload, 5)])
    suffixes = [each.kernel.removeprefix("softmax_kernel") for each in untuned.launches]
    assert suffixes == ["", "_1", "_2", "_3"]
    assert sum(untuned.scratch.values()) >= 4 * (8 + 8 * 512)
    assert any(len(each.launches) > 1 and each.scratch for each in searched)


@pytest.mark.parametrize("name", ["tensors", "Module", "logarithm", "total"])
def test_a_users_function_matches_itself_unscheduled(device, name):
    info, opened = device
    workload = cases.load_function(info, name)
    programs = solve(opened, workload, [workload.default(), *cases.searched(workload, 1)])
    assert programs[0].launches[0].kernel == f"{name}_kernel"


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_large_mask_excuses_no_other_element(device):
    info, opened = device
    workload = cases.load_function(info, "masked")
    solve(opened, workload, [workload.default()])
    output = workload.problem(0).arguments[-1]
    assert not running.accepts(output, np.where(output.expected < -1, output.expected, 0))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", ["in_place", "half_written"])
def test_an_output_may_keep_or_use_what_it_held(device, name):
    info, opened = device
    workload = cases.load_function(info, name)
    solve(opened, workload, [workload.default()])


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_recipe_rebuilds_on_a_runner_with_other_cores(device):
    info, opened = device
    wide = cases.load(dataclasses.replace(info, cores=tuple(range(8))), operator="matmul")
    narrow = cases.load(dataclasses.replace(info, cores=()), operator="matmul")
    solve(opened, narrow, cases.searched(wide, 1))


WORKER = """
import _ctypes, ctypes, os, sys
threads = len(os.listdir("/proc/self/task"))
for _ in range(3):
    library = ctypes.CDLL(sys.argv[1])
    blocks = [ctypes.create_string_buffer(64 * 64 * 4 + 128) for _ in range(3)]
    a, b, out = ((ctypes.c_float * 4096).from_buffer(x, -ctypes.addressof(x) % 128) for x in blocks)
    a[:], b[:] = [2.0] * 4096, [3.0] * 4096
    library.matmul_kernel(a, b, out)
    assert set(out) == {64 * 6.0}
    _ctypes.dlclose(library._handle)
assert "libtvm" not in open("/proc/self/maps").read()
print(len(os.listdir("/proc/self/task")) - threads)
"""


def test_a_cpu_library_uses_every_core_without_tvm_and_can_be_unloaded(tmp_path):
    three_cores = dataclasses.replace(cases.CPU, cores=(0, 1, 2))
    workload = cases.load(three_cores, operator="matmul", shapes=[[64, 64], [64, 64]])
    parallel = next(each for each in cases.searched(workload, 4) if '"Parallel"' in each.recipe)
    library = tmp_path / "candidate.so"
    library.write_bytes(workload.build(parallel).binary)
    more_threads = subprocess.check_output([sys.executable, "-I", "-c", WORKER, library], text=True)
    assert int(more_threads) == 2
