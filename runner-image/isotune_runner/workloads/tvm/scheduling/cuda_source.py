"""Repairs to the CUDA source that TVM prints, before NVRTC sees it."""

import re

_LIBCUDACXX = re.compile(r"^#ifdef __CUDACC_RTC__\n\s*#include <cuda/std/.*?^#else", re.M | re.S)
_TYPE_NAMES = """#ifdef __CUDACC_RTC__
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t;
typedef unsigned int uint32_t; typedef unsigned long uint64_t;
#define __asm__ asm
#define __volatile__ volatile
#else"""

_PRECOMPILED = ("#include <cuda_fp16.h>\n", "#include <mma.h>\n")

_KERNELS = 'extern "C" __global__'
_EIGHT_HALVES = """
static inline __device__ uint4 make_uint4(
    half a, half b, half c, half d, half e, half f, half g, half h) {
  return make_uint4(__pack_half2(a, b), __pack_half2(c, d), __pack_half2(e, f), __pack_half2(g, h));
}
"""
_EIGHT_INDICES = """
static inline __device__ longlong4 make_longlong4(
    int a, int b, int c, int d, int e, int f, int g, int h) {
  auto pair = [](unsigned low, unsigned high) { return (long long)((uint64_t)high << 32 | low); };
  return make_longlong4(pair(a, b), pair(c, d), pair(e, f), pair(g, h));
}
"""


def repair(source: str) -> str:
    return _with_headers_first(_with_eight_lanes(_without_libcudacxx(source)))


def _with_headers_first(source: str) -> str:
    """Only headers that open a source can be precompiled, and TVM has these further down."""
    return "".join(line for line in _PRECOMPILED if line in source) + source


def _without_libcudacxx(source: str) -> str:
    """The preamble includes libcu++ for a few type names, which costs NVRTC a second each time."""
    lean = _LIBCUDACXX.sub(_TYPE_NAMES, source, count=1)
    return source if "std::" in lean or "<cuda/" in lean else lean


def _with_eight_lanes(source: str) -> str:
    """TVM makes vectors of eight halves, or of their indices, by overloads that don't exist."""
    halves = _EIGHT_HALVES if "__pack_half2" in source else ""
    indices = _EIGHT_INDICES if "make_longlong4" in source else ""
    return source.replace(_KERNELS, halves + indices + _KERNELS, 1)
