"""Asks a C compiler what a function's parameters are, as it builds the function.

C can't take a function's type apart. So a function that is never emitted calls it many times, each
with another type or constant in one place, and the lines that draw a warning tell the type there.
"""

import re
from collections.abc import Mapping, Sequence

from isotune_runner.build.program import ArgumentType, Launch
from isotune_runner.devices.signatures import ParameterType, suits

_FILE = "isotune-signature"
# GCC's and Clang's names. Each is told to ignore those that it doesn't know.
_TELLING = (
    *("incompatible-pointer-types", "pointer-sign", "overflow", "float-conversion"),
    *("conversion", "implicit-int-conversion"),
    *("constant-conversion", "literal-conversion", "implicit-float-conversion"),
)
_IGNORED = (
    *("pragmas", "unknown-warning-option", "pedantic", "sign-conversion", "vla"),
    *(
        "long-long",
        "double-promotion",
        "unused-function",
        "unused-parameter",
        "restrict",
        "discarded-array-qualifiers",
    ),
)
_WARNING = re.compile(rf"{_FILE}:(\d+):.*-W(?:{'|'.join(_TELLING)})\b")
_START = "".join(
    f'#pragma GCC diagnostic {level} "-W{name}"\n'
    for level, names in (("ignored", _IGNORED), ("warning", _TELLING))
    for name in names
)
_START += f"""\
struct isotune_other;
#ifdef __FLT16_MAX__
#define ISOTUNE_Float16 _Float16
#else
#define ISOTUNE_Float16 struct isotune_other
#endif
__extension__ static __inline__ int *isotune_probe(void *isotune_any, int isotune_n) {{
#line 1 "{_FILE}"
"""
_OTHER = "(struct isotune_other *)isotune_any"
_POINTEES = (
    *("float", "double", "int", "long", "long long", "short", "unsigned int", "unsigned long"),
    *("unsigned long long", "unsigned short", "_Float16", "float _Complex", "double _Complex"),
)
# A parameter such as `float a[N][M]` points to rows, and rows of a variable length match any.
_ROWS = ("*", "(*)[isotune_n]", "(*)[isotune_n][isotune_n]")
# A scalar parameter has the first type here that can hold none of the constants beside it.
_SCALARS = {
    "char": ("0.5", "0x100"),
    "short": ("0.5", "0x10000"),
    "int": ("0.5", "0x100000000"),
    "long": ("0.5",),
    "_Float16": ("0.1f", "1.0if"),
    "float": ("0.1", "1.0if"),
    "double": ("0.1L", "1.0if"),
    "float _Complex": ("0.1",),
    "double _Complex": ("0.1L",),
}


class Probe:
    def __init__(self, launches: Sequence[Launch], types: Mapping[str, ArgumentType]) -> None:
        self._launches, self._types, self._warned = launches, types, set[str]()
        self._lines = [
            self._call(launch, place, tried)
            for launch in launches
            for place, name in enumerate(launch.arguments)
            for tried in _tried(types[name])
        ]
        # This one always draws a warning, and so marks the end of ours in the log.
        self._lines.append(f"return {_OTHER}; }}")
        self.source = _START + "".join(f"{line}\n" for line in self._lines)

    def read(self, log: str) -> str:
        """Returns the rest of the log."""
        self._warned = {self._lines[int(number) - 1] for number in _WARNING.findall(log)}
        return re.sub(rf"(?m)^.*{_FILE}:(?s:.*){_FILE}:.*\n?(?: +\d* \|.*\n)*", "", log)

    def parameters(self, library: bytes) -> list[list[ParameterType]]:
        """Of each launch. One that suits its argument may be given as unknown."""
        return [[self._type(e, n) for n in range(len(e.arguments))] for e in self._launches]

    def _call(self, launch: Launch, place: int, tried: str) -> str:
        """In the other places go values that draw no warning."""
        actual = ["isotune_any" if self._types[name].is_array else "0" for name in launch.arguments]
        actual[place] = tried
        return f"({launch.kernel})({', '.join(actual)});"

    def _type(self, launch: Launch, place: int) -> ParameterType:
        argument, found = self._types[launch.arguments[place]], []
        warned = {e for e in _tried(argument) if self._call(launch, place, e) in self._warned}
        if not argument.is_array:
            found = [name for name, lost in _SCALARS.items() if warned.issuperset(lost)]
        elif _OTHER in warned:  # Or else it is a void*.
            found = [name for cast, name in _casts(argument).items() if cast not in warned]
        return ParameterType(found[0] if found else "", argument.is_array)


def _tried(argument: ArgumentType) -> list[str]:
    if argument.is_array:
        return [_OTHER, *_casts(argument)]
    return [*dict.fromkeys(each for constants in _SCALARS.values() for each in constants)]


def _casts(argument: ArgumentType) -> dict[str, str]:
    """To each pointer that would not suit it, since every warning takes time."""
    return {
        f"({name.replace('_Float16', 'ISOTUNE_Float16')} {rows})isotune_any": name
        for name in _POINTEES
        if not suits(argument, ParameterType(name, is_pointer=True))
        for rows in (_ROWS if name in ("float", "double", "int") else _ROWS[:1])
    }
