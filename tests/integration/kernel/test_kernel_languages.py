"""OpenCL on PoCL, and CUDA through the real NVRTC onto the stand-in driver."""

import re

import pytest

from tests.support.kernel_manifests import array, kernel, output, scalar

REDUCE = """#include "add.h"
__kernel void f(__global float* partial, __global const float* xs, float scale, __local float* s) {
  s[get_local_id(0)] = scale * xs[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0) == 0) partial[get_group_id(0)] = TOTAL(s, BLOCK);
}
__kernel void finish(__global float* out, __global float* partial, int count) {
  float sum = 0;
  for (int i = SKIP; i < count; i++) sum += partial[i];
  *out = sum;
}
"""
ADD = "float TOTAL(__local float* s, int n) { float t = 0; while (n--) t += s[n]; return t; }"

WEIGH = """#include <stdint.h>
#include <math.h>
#include <float.h>
#include <limits.h>
#include "near.cuh"
#include "far.cuh"
__constant__ float weights[ROOM];
namespace settings { __constant__ int32_t offset; }
PREFIX __global__ void weigh(float* out, const float* xs, int count) {
  extern __shared__ float kept[];
  int i = blockIdx.x * blockDim.x + threadIdx.x + settings::offset;
  if (i < count) out[i] = kept[i] = fminf(xs[i] * weights[i % NEAR], FAR * FLT_MAX - INT_MAX);
}
"""


def weigh(count_type="int32", name="weigh", prefix=""):
    return kernel(
        WEIGH,
        output(shape=[20_000], expect="xs * np.tile(weights, 5000)"),
        array("xs", [20_000]),
        array("weights", [4], symbol="weights", **{"pass": False}),
        scalar("offset", 0, symbol="settings::offset", **{"pass": False}),
        scalar("count", 20_000, count_type),
        language="cuda",
        file="src/k.cu",
        files={"src/near.cuh": "#define NEAR 4", "include/far.cuh": "#define FAR 1"},
        compilerOptions=["-I", "include"],
        name=name,
        grid=["cdiv(20000, 128)"],
        block=[128],
        sharedMemory="SHARED",
        values={"PREFIX": [prefix], "ROOM": [4], "SHARED": [80_000]},
    )


def test_an_opencl_sum_in_two_launches(rig):
    finish = {"name": "finish", "grid": [1], "block": [1], "arguments": ["out", "partial", "count"]}
    document = kernel(
        REDUCE,
        array("partial", ["4096 // BLOCK"], role="scratch"),
        array("xs", [4096]),
        scalar("scale", 0.5, "float32"),
        output(shape=[1], expect="scale * xs.sum()", **{"pass": False}),
        scalar("count", "4096 // BLOCK", **{"pass": False}),
        language="opencl",
        files={"add.h": ADD},
        grid=["4096 // BLOCK"],
        block=["BLOCK"],
        sharedMemory="4 * BLOCK",
        then=[finish],
        values={"BLOCK": [64], "SKIP": [0]},
    )
    result = rig.start(document).attempt()
    assert result.outcome == "Measured", result.message
    broken = rig.attempt(SKIP="absent")
    assert broken.outcome == "BuildFailed"
    assert re.search(r"k\.cl:9:.*absent", broken.message.splitlines()[0]), broken.message
    assert rig.attempt(BLOCK=16, SKIP=1).outcome == "WrongResult"


@pytest.mark.parametrize(
    ("prefix", "name"),
    [('extern "C"', "weigh"), ("", "weigh"), ("template <int, class>", "weigh<{ROOM}, float>")],
)
def test_a_cuda_kernel_with_headers_constants_and_much_shared_memory(rig, prefix, name):
    result = rig.start(weigh(name=name, prefix=prefix)).attempt()
    assert result.outcome == "Measured", result.message


def test_cuda_faults_are_explained_in_the_users_names(rig):
    rig.start(weigh())
    assert rig.attempt(ROOM=2).message == "weights has 16 bytes; its symbol weights holds 8"
    assert rig.attempt(SHARED=2**20).message.startswith("can't launch weigh: it asks for 1048576")
    assert re.match(r"src/k\.cu\(7\): error: .*absent", rig.attempt(ROOM="absent").message)
    assert "takes 4 bytes where count gives 8" in rig.start(weigh("int64")).attempt().message
    misnamed = rig.start(weigh(name="weihg")).attempt()
    assert misnamed.outcome == "BuildFailed" and "weihg" in misnamed.message.splitlines()[0]


def test_cuda_written_for_nvcc_builds(rig):
    headers = ("cuda.h", "cmath", "cstdint", "cstring", "limits", "stdbool.h", "type_traits")
    source = "".join(f"#include <{name}>\n" for name in headers)
    source += """
    constexpr float lowest = -INFINITY;
    static_assert(lowest < std::numeric_limits<float>::lowest() && NAN != NAN, "");
    static_assert(M_SQRT1_2 > 0.7071 && M_SQRT1_2 < 0.7072 && CUDA_VERSION >= 12000, "");
    static_assert(std::is_same<uint, std::uint32_t>::value, "");
    __global__ void increment(float* xs) { xs[threadIdx.x] += std::sqrt(std::abs(-1.0f)); }
    """
    document = kernel(
        source,
        array("xs", role="inout", expect="xs + 1"),
        language="cuda",
        name="increment",
        grid=[1],
        block=[64],
        compilerOptions=["-O3", "{MATH}"],
        values={"MATH": ["", "--use_fast_math"]},
    )
    result = rig.start(document).attempt()
    assert result.outcome == "Measured", result.message
