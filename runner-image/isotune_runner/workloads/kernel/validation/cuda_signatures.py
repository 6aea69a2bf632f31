"""Asks the compiler what a CUDA kernel's parameters are, and compares the arguments with them.

A template turns each parameter's type into a number, and the numbers come back in a mangled name.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from isotune.schema.workloads.kernel import KernelArgument
from isotune_runner.build.program import Launch
from isotune_runner.devices import checks

_FLOATS = {
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
    "float32": "float",
    "float64": "double",
}
_INTEGERS = [
    *("bool", "char"),
    *(
        f"{s} {n}"
        for s in ("signed", "unsigned")
        for n in ("char", "short", "int", "long", "long long")
    ),
]
# The types that say what an argument must be, under their names in messages. The first stands for
# all others, such as structs, and the second for other pointers, such as to bytes or to vectors.
_KINDS = {
    "": [],
    "a pointer": [],
    "an integer": _INTEGERS,
    "an int*": ["int *", "const int *"],
    **{f"a {name}": [name] for name in _FLOATS.values()},
    **{f"a {name}*": [f"{name} *", f"const {name} *"] for name in _FLOATS.values()},
}
_POINTERS = [kind for kind in _KINDS if kind == "a pointer" or kind.endswith("*")]
_SPECIALIZATIONS = "\n".join(
    f"template <> struct isotune_kind<{each}> {{ enum {{ isotune_code = {code} }}; }};"
    for code, types in enumerate(_KINDS.values())
    for each in types
)

# It follows the user's source and macros, so every name in it is ours.
PROBE = f"""
struct __half;
struct __nv_bfloat16;
template <class isotune_t> struct isotune_kind {{ enum {{ isotune_code = 0 }}; }};
template <class isotune_t> struct isotune_kind<isotune_t *> {{ enum {{ isotune_code = 1 }}; }};
{_SPECIALIZATIONS}
template <int...> struct isotune_numbers {{}};
template <class isotune_t> struct isotune_signature;
template <class... isotune_t> struct isotune_signature<void (*)(isotune_t...)> {{
    typedef isotune_numbers<
        (int)({len(_KINDS)} * sizeof(isotune_t) + isotune_kind<isotune_t>::isotune_code)...
    > isotune_type;
}};
template <class isotune_t> __global__ void isotune_ask() {{}}
"""


@dataclass(frozen=True)
class KernelParameter:
    size: int
    kind: str


def of_kernel(name: str) -> str:
    """A name for NVRTC to lower, in a source that ends with `PROBE`."""
    return f"isotune_ask<isotune_signature<decltype(&{name})>::isotune_type>"


def of_variable(name: str) -> str:
    """Likewise, for its size."""
    return f"isotune_ask<isotune_numbers<(int)sizeof({name})>>"


def numbers(lowered: str) -> list[int]:
    return [*map(int, re.findall(r"Li(\d+)E", lowered))]


def parameters(lowered: str) -> list[KernelParameter]:
    return [KernelParameter(n // len(_KINDS), [*_KINDS][n % len(_KINDS)]) for n in numbers(lowered)]


def check_types(
    launch: Launch, taken: Sequence[KernelParameter], given: Sequence[KernelArgument]
) -> None:
    """Refuses only what can't be meant. Integers of one size, for example, all suit each other."""
    for place, (parameter, argument) in enumerate(zip(taken, given, strict=True), 1):
        what, suited = _suited(argument)
        if parameter.kind and parameter.kind not in suited:
            reason = f"its parameter {place} is {parameter.kind}, and {argument.name} is {what}"
            raise checks.launch_failure(launch, f"{reason}; check its type and place")


def _suited(argument: KernelArgument) -> tuple[str, Sequence[str]]:
    """What it is, and the kinds of parameter that may take it."""
    if not argument.given_dtype:
        return "a struct", ()
    if "complex" in argument.dtype or "float8" in argument.dtype:
        return argument.dtype, [*_KINDS]
    name = _FLOATS.get(argument.dtype)
    if argument.shape:
        own = ["a pointer", f"a {name}*" if name else "an int*"]
        # Scratch is only room, for values of any type.
        return f"an array of {argument.dtype}", _POINTERS if argument.role == "scratch" else own
    if name:
        return argument.dtype, [f"a {name}"]
    return argument.dtype, ["an integer", *(_POINTERS if argument.value == 0 else ())]
