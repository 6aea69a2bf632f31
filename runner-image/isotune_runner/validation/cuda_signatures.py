"""Asks the compiler what a CUDA kernel's parameters are, and compares the arguments with them.

A template turns each parameter's type into a number, and the numbers come back in a mangled name.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from isotune.api.kernel import KernelArgument
from isotune_runner.devices import checks
from isotune_runner.program import Launch

_FLOATS = {"float32": "float", "float64": "double"}
_KINDS = ("", "an integer", "a float", "a double", "a pointer", "a float*", "a double*")

PROBE = """
namespace isotune_probe {
template <class T> struct kind { static const int value = 0; };
template <class T> struct kind<T *> { static const int value = 4; };
#define ISOTUNE_KIND(type, n) template <> struct kind<type> { static const int value = n; };
ISOTUNE_KIND(bool, 1) ISOTUNE_KIND(char, 1) ISOTUNE_KIND(signed char, 1)
ISOTUNE_KIND(unsigned char, 1) ISOTUNE_KIND(short, 1) ISOTUNE_KIND(unsigned short, 1)
ISOTUNE_KIND(int, 1) ISOTUNE_KIND(unsigned, 1) ISOTUNE_KIND(long, 1) ISOTUNE_KIND(unsigned long, 1)
ISOTUNE_KIND(long long, 1) ISOTUNE_KIND(unsigned long long, 1)
ISOTUNE_KIND(float, 2) ISOTUNE_KIND(double, 3)
ISOTUNE_KIND(float *, 5) ISOTUNE_KIND(const float *, 5)
ISOTUNE_KIND(double *, 6) ISOTUNE_KIND(const double *, 6)
template <int...> struct codes {};
template <class F> struct of;
template <class... P> struct of<void (*)(P...)> {
    typedef codes<(int)(8 * sizeof(P) + kind<P>::value)...> type;
};
template <class Codes> __global__ void signature() {}
}
"""


@dataclass(frozen=True)
class Parameter:
    size: int
    kind: str
    """Empty for a type that says too little, as a struct or a half."""


def question(kernel: str) -> str:
    """A name for NVRTC to lower, in a source that ends with `PROBE`."""
    return f"isotune_probe::signature<isotune_probe::of<decltype(&{kernel})>::type>"


def answer(lowered: str) -> list[Parameter]:
    codes = map(int, re.findall(r"Li(\d+)E", lowered))
    return [Parameter(code // 8, _KINDS[code % 8]) for code in codes]


def check_types(
    launch: Launch, taken: Sequence[Parameter], given: Sequence[KernelArgument]
) -> None:
    """Refuses only what can't be meant. Integers of one size, for example, all suit each other."""
    for place, (parameter, argument) in enumerate(zip(taken, given, strict=True), 1):
        if argument.given_dtype and parameter.kind and parameter.kind not in _suited(argument):
            what = f"an array of {argument.dtype}" if argument.shape else argument.dtype
            reason = f"its parameter {place} is {parameter.kind}, and {argument.name} is {what}"
            raise checks.launch_failure(launch, f"{reason}; check its dtype and place")


def _suited(argument: KernelArgument) -> tuple[str, ...]:
    name = _FLOATS.get(argument.dtype)
    if argument.shape:
        # Bytes may be scratch for values of any type.
        untyped = argument.role == "scratch"
        return ("a pointer", f"a {name}*", *(("a float*", "a double*") if untyped else ()))
    if name:
        return (f"a {name}",)
    is_null = argument.value == 0
    return ("an integer", *(("a pointer", "a float*", "a double*") if is_null else ()))
