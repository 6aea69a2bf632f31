"""NVRTC has no C library, yet sources written for nvcc include its headers as a matter of course.

Most of what a kernel uses from these is built in, and libcu++ has the rest.
"""

import math

from isotune_runner.build.program import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_SIZE

# nvcc brings these into every source, by way of the host's own headers.
IMPLICIT = "typedef unsigned int uint; typedef unsigned short ushort;\n"

_BUILT_IN = ""
_INTEGERS = "#include <cuda/std/cstdint>\n"
_INTEGER_LIMITS = "#include <cuda/std/climits>\n"
_FLOAT_LIMITS = """\
#ifndef FLT_MAX
#define FLT_MAX 3.402823466e+38F
#define FLT_MIN 1.175494351e-38F
#define FLT_EPSILON 1.192092896e-07F
#define DBL_MAX 1.7976931348623157e+308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.2204460492503131e-16
#endif
"""
# Each is a constant expression, as a constexpr or a __constant__ needs.
_MATH_CONSTANTS = {
    "INFINITY": "__builtin_bit_cast(float, 0x7f800000)",
    "HUGE_VALF": "INFINITY",
    "HUGE_VAL": "((double)INFINITY)",
    "NAN": "__builtin_bit_cast(float, 0x7fffffff)",
    "M_E": math.e,
    "M_LOG2E": math.log2(math.e),
    "M_LOG10E": math.log10(math.e),
    "M_LN2": math.log(2),
    "M_LN10": math.log(10),
    "M_PI": math.pi,
    "M_PI_2": math.pi / 2,
    "M_PI_4": math.pi / 4,
    "M_1_PI": 1 / math.pi,
    "M_2_PI": 2 / math.pi,
    "M_2_SQRTPI": 2 / math.sqrt(math.pi),
    "M_SQRT2": math.sqrt(2),
    "M_SQRT1_2": math.sqrt(0.5),
}
_MATH = "".join(
    f"#ifndef {name}\n#define {name} {value}\n#endif\n" for name, value in _MATH_CONSTANTS.items()
)

_INTEGER_TYPES = " ".join(
    f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64, "ptr")
)
_MATH_FUNCTIONS = """abs fabs fmin fmax fmod fma sqrt cbrt hypot pow exp exp2 expm1 log log2 log10
log1p sin cos tan asin acos atan atan2 sinh cosh tanh erf erfc floor ceil trunc round rint copysign
ldexp isnan isinf isfinite signbit"""

# Each header's text, and the names that its C++ form also puts in std.
_C_HEADERS = {
    "assert": (_BUILT_IN, ""),
    "float": (_FLOAT_LIMITS, ""),
    "inttypes": (_INTEGERS, _INTEGER_TYPES),
    "limits": (_INTEGER_LIMITS, ""),
    "math": (_MATH, _MATH_FUNCTIONS),
    "stdbool": (_BUILT_IN, ""),
    "stddef": (_BUILT_IN, "size_t ptrdiff_t"),
    "stdint": (_INTEGERS, _INTEGER_TYPES),
    "stdio": (_BUILT_IN, "printf"),
    "stdlib": (_BUILT_IN, "size_t abs"),
    "string": (_BUILT_IN, "size_t memcpy memset"),
}

_DRIVER_TYPES = f"""\
#pragma once
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
typedef struct alignas({TENSOR_MAP_ALIGNMENT}) CUtensorMap_st {{
    unsigned long long opaque[{TENSOR_MAP_SIZE // 8}];
}} CUtensorMap;
"""


def _in_std(names: str) -> str:
    return f"namespace std {{ {' '.join(f'using ::{name};' for name in names.split())} }}\n"


STANDARD_HEADERS = {
    **{f"{stem}.h": text for stem, (text, _) in _C_HEADERS.items()},
    **{f"c{stem}": text + _in_std(names) for stem, (text, names) in _C_HEADERS.items()},
    "limits": "#include <cuda/std/limits>\nnamespace std { using ::cuda::std::numeric_limits; }\n",
    "type_traits": "#include <cuda/std/type_traits>\nnamespace std {using namespace cuda::std;}\n",
    # The real one declares the driver's host functions, which NVRTC refuses.
    "cuda.h": _DRIVER_TYPES,
}
