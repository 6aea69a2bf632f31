"""Asks a C++ or CUDA compiler what a kernel's parameters are, as it builds the kernel.

A template turns each parameter's type into a number, and the numbers come back in a mangled name.
"""

import re
from collections.abc import Sequence

from isotune_runner.build.program import Launch
from isotune_runner.devices.signatures import ParameterType
from isotune_runner.workloads.kernel.preamble import line_one

_INTEGERS = [
    u + n for u in ("", "unsigned ") for n in ("char", "short", "int", "long", "long long")
]
# By the condition under which they exist.
_TYPES = {
    "1": ["bool", "signed char", *_INTEGERS, "float", "double"],
    "defined __CUDACC_RTC__": ["float2", "float3", "float4", "double2", "double3"],
    "defined __CUDA_FP16_TYPES_EXIST__": ["__half", "__half2"],
    "defined __CUDA_BF16_TYPES_EXIST__": ["__nv_bfloat16", "__nv_bfloat162"],
    "defined __CUDA_FP8_TYPES_EXIST__": ["__nv_fp8_e4m3", "__nv_fp8_e5m2"],
    "!defined __CUDACC_RTC__": ["float _Complex", "double _Complex"],
    "!defined __CUDACC_RTC__ && defined __FLT16_MAX__": ["_Float16"],
}
# The first stands for all other types, such as structs.
_SPELLINGS = ["", *(each for types in _TYPES.values() for each in types)]


def _specialization(spelling: str, of: str = "", given: str = "") -> str:
    return (
        f"template <{given}> struct isotune_element<const volatile {of or spelling}> "
        f": isotune_number<{_SPELLINGS.index(spelling)}> {{}};\n"
    )


_SPECIALIZATIONS = "".join(
    f"#if {condition}\n{''.join(map(_specialization, types))}#endif\n"
    for condition, types in _TYPES.items()
) + "".join(
    # Such as std::complex and thrust::complex.
    _specialization(f"{real} _Complex", f"isotune_t<{real}>", "template <class> class isotune_t")
    for real in ("float", "double")
)

_UNDEFINE = "".join(f"#undef {each}\n" for each in _SPELLINGS if each.isidentifier())

# It follows the user's source and macros, so every name in it is ours.
PROBE = f"""

{line_one("the check of the signature")}
{_UNDEFINE}
#ifdef __CUDACC_RTC__
#define ISOTUNE_FUNCTION __device__
#define ISOTUNE_KERNEL __global__
#else
#pragma GCC diagnostic ignored "-Wpedantic"
#define ISOTUNE_FUNCTION
#define ISOTUNE_KERNEL
#pragma GCC visibility push(default)
#endif
template <int...> struct isotune_numbers {{}};
template <int isotune_n> struct isotune_number {{ static const int isotune_code = isotune_n; }};
template <class isotune_t> struct isotune_element : isotune_number<0> {{}};
template <class isotune_t, decltype(sizeof 0) isotune_n>
struct isotune_element<isotune_t[isotune_n]> : isotune_element<isotune_t> {{}};
{_SPECIALIZATIONS}
template <class isotune_t> struct isotune_kind : isotune_element<const volatile isotune_t> {{}};
template <class isotune_t> struct isotune_kind<isotune_t &> : isotune_kind<isotune_t> {{}};
template <class isotune_t> struct isotune_kind<isotune_t *> : isotune_number<
    {len(_SPELLINGS)} + isotune_element<const volatile isotune_t>::isotune_code> {{}};
template <class isotune_r, class... isotune_t> ISOTUNE_FUNCTION isotune_numbers<
    {2 * len(_SPELLINGS)} * int(sizeof(isotune_t)) + isotune_kind<isotune_t>::isotune_code...
> isotune_signature(isotune_r (*)(isotune_t...), int);
#if defined __CUDACC_RTC__ && __cplusplus >= 201402L  // A variable takes less time to compile.
template <class isotune_t, int = 0> __device__ char isotune_ask;
#else
template <class isotune_t, int = 0> ISOTUNE_KERNEL void isotune_ask() {{}}
#endif
"""


def of_kernel(name: str) -> str:
    """A name for NVRTC to lower, in a source that ends with `PROBE`."""
    return f"&isotune_ask<decltype(isotune_signature({name}, 0))>"


def of_symbol(name: str) -> str:
    """Likewise, as for a kernel that takes a pointer to that variable."""
    return of_kernel(f"(void (*)(decltype(&{name})))0")


def size_of(name: str) -> str:
    return f"&isotune_ask<isotune_numbers<(int)sizeof({name})>>"


def numbers(lowered: str) -> list[int]:
    """Those of its `isotune_numbers`, which one more follows."""
    return [*map(int, re.findall(r"Li(\d+)E", lowered))][:-1]


def sizes(lowered: str) -> list[int]:
    return [each // (2 * len(_SPELLINGS)) for each in numbers(lowered)]


def parameters(lowered: str) -> list[ParameterType]:
    found = [divmod(each, len(_SPELLINGS)) for each in numbers(lowered)]
    return [ParameterType(_SPELLINGS[code], bool(above % 2)) for above, code in found]


class Probe:
    """For the functions of a library. An overloaded one has no one signature, and is passed."""

    def __init__(self, launches: Sequence[Launch]) -> None:
        self._count = len(launches)
        self.source = PROBE + "".join(
            f"template <class isotune_t> auto isotune_try_{n}(isotune_t isotune_v)"
            f" -> decltype(isotune_signature({each.kernel}, isotune_v));\n"
            f"isotune_numbers<> isotune_try_{n}(...);\n"
            f"template void isotune_ask<decltype(isotune_try_{n}(0)), {n}>();\n"
            for n, each in enumerate(launches)
        )

    def read(self, log: str) -> str:
        return log

    def parameters(self, library: bytes) -> list[list[ParameterType]]:
        """Of each launch."""
        names = re.finditer(rb"isotune_askI15isotune_numbersI\w*ELi(\d+)EEvv", library)
        lowered = {int(each[1]): each[0].decode() for each in names}
        return [parameters(lowered.get(n, "")) for n in range(self._count)]
