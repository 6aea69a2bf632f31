"""Compares a launch's arguments with its kernel's parameters, in any language.

Only what can't be meant is refused. Kernels do read arrays as bytes, bits, vectors and packed
words, and a type that isn't known here, such as a struct, may hold anything.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from isotune.schema.trial import Outcome
from isotune_runner.build.program import ArgumentType, Launch, Symbol
from isotune_runner.devices import checks
from isotune_runner.errors import CandidateError

_INTEGERS = {"char": 8, "short": 16, "int": 32, "long": 64, "long long": 64}
_DTYPES = {
    "bool": "bool",
    "signed char": "int8",
    **{name: f"int{bits}" for name, bits in _INTEGERS.items()},
    **{u + name: f"uint{bits}" for name, bits in _INTEGERS.items() for u in ("u", "unsigned ")},
    **dict.fromkeys(("half", "__half", "_Float16"), "float16"),
    "__nv_bfloat16": "bfloat16",
    "__nv_fp8_e4m3": "float8_e4m3fn",
    "__nv_fp8_e5m2": "float8_e5m2",
    "float": "float32",
    "double": "float64",
}
_VECTOR = re.compile(r"(float|double|half|__half|__nv_bfloat16)(?:[2348]|16| _Complex)")
_PARTS = {"complex64": "float32", "complex128": "float64"}


@dataclass(frozen=True)
class ParameterType:
    spelling: str
    """As the language has it, without any `*`. Empty if only the compiler knows."""
    is_pointer: bool = False

    @property
    def is_vector(self) -> bool:
        """A complex number is a vector of two floats."""
        return bool(_VECTOR.fullmatch(self.spelling))

    @property
    def dtype(self) -> str | None:
        """A vector's is that of its elements."""
        vector = _VECTOR.fullmatch(self.spelling)
        return _DTYPES.get(vector[1] if vector else self.spelling)

    def __str__(self) -> str:
        if not self.spelling:
            return "a pointer" if self.is_pointer else "no pointer"
        article = "an" if self.spelling.startswith(("i", "un")) else "a"
        return f"{article} {self.spelling}{'*' * self.is_pointer}"


def check(
    launch: Launch,
    taken: Sequence[ParameterType],
    given: Mapping[str, ArgumentType],
    *,
    converted: bool = False,
) -> None:
    """`converted` if a compiler converts each scalar, where a driver would copy its bits."""
    for place, (parameter, name) in enumerate(zip(taken, launch.arguments, strict=False), 1):
        argument = given.get(name)
        if argument and not suits(argument, parameter, converted=converted):
            what = argument.dtype or "a struct"
            what = f"an array of {what}" if argument.is_array else what
            reason = f"its parameter {place} is {parameter}, and {name} is {what}"
            raise checks.launch_failure(launch, f"{reason}; {_remedy(name, argument, parameter)}")


def check_symbol(symbol: Symbol, variable: ParameterType, given: ArgumentType) -> None:
    """`variable` is a pointer to it."""
    if not suits(replace(given, is_array=True), variable):
        raise CandidateError(
            Outcome.LAUNCH_FAILED,
            f"{symbol.source} is {given.dtype}, and its symbol {symbol.name} holds "
            f"{variable.spelling}; give {symbol.source} dtype: {variable.dtype}",
        )


def suits(argument: ArgumentType, parameter: ParameterType, *, converted: bool = False) -> bool:
    given, taken = argument.dtype, parameter.dtype
    if given is None:
        return not parameter.is_pointer and (taken is None or parameter.is_vector)
    if argument.is_array and not parameter.is_pointer:
        return taken in (None, "uint64")  # An address may be kept in an integer.
    if parameter.is_pointer and not argument.is_array:
        return _is_integer(given) and argument.value == 0
    if taken is None or argument.is_scratch:
        return True
    if argument.is_array:
        return _can_read(_PARTS.get(given, given), taken, parameter.is_vector)
    if given in _PARTS and not parameter.is_vector:
        return False
    if converted:
        return argument.value == 0 or _can_convert(given, argument.value, taken)
    if parameter.is_vector:
        return _PARTS.get(given, given) == taken or _is_integer(given)
    if _bits(given) != _bits(taken):
        return False
    if given == taken or argument.value == 0 or (_is_integer(given) and _is_integer(taken)):
        return True
    return _bits(given) < 32 and (_is_integer(taken) or given.startswith("uint"))


def _can_read(given: str, taken: str, as_vectors: bool) -> bool:
    stored, read = _bits(given), _bits(taken)
    if given == taken:
        return True
    if not _is_integer(taken):
        if read < 32:
            return _is_integer(given) and (stored == read or as_vectors)
        return as_vectors and stored < 32
    if stored < 32 or taken.startswith("uint"):
        return read == 8 or read >= stored
    return read == 8 or (_is_integer(given) and read == stored)


def _can_convert(given: str, value: complex, taken: str) -> bool:
    if _is_integer(given) and _is_integer(taken):
        return -(1 << (_bits(taken) - 1)) <= value.real < 1 << _bits(taken)
    if given == "bfloat16" or "float8" in given:  # A function gets the bits of these.
        return _is_integer(taken)
    return not _is_integer(given) and not _is_integer(taken)


def _remedy(name: str, argument: ArgumentType, parameter: ParameterType) -> str:
    if argument.dtype is None or argument.is_array != parameter.is_pointer:
        return (
            f"make {name} {'an array' if parameter.is_pointer else 'a scalar'}, or check its place"
        )
    dtype = parameter.dtype
    if parameter.is_vector and (argument.dtype in _PARTS or not argument.is_array):
        dtype = next((whole for whole, part in _PARTS.items() if part == dtype), dtype)
    cast = " (to read it as another type on purpose, take a void*)" * argument.is_array
    return f"give {name} dtype: {dtype}, or check its place{cast}"


def _is_integer(dtype: str) -> bool:
    return "float" not in dtype and dtype not in _PARTS


def _bits(dtype: str) -> int:
    digits = re.search(r"\d+", dtype)
    return int(digits[0]) if digits else 8
