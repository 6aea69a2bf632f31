"""Builds a C kernel.

A CPU device passes only pointers, so each launch goes through a small function that is compiled
with the source. The compiler then sees the call, and refuses a wrong name or count of arguments.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from isotune_runner.build import cache
from isotune_runner.build.cc import compile_library
from isotune_runner.build.program import ArgumentType, Launch, Program
from isotune_runner.devices import signatures
from isotune_runner.errors import CandidateError
from isotune_runner.workloads.kernel import c_signatures, cxx_signatures
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.preamble import configured, line_one

# Compilers that have a bfloat16 or a float8 are rare, so a function gets its bits.
_TYPES = {
    "bool": "__UINT8_TYPE__",
    "float16": "_Float16",
    "bfloat16": "__UINT16_TYPE__",
    "float32": "float",
    "float64": "double",
    "complex64": "float _Complex",
    "complex128": "double _Complex",
}
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx")
_C_START = '#pragma GCC diagnostic error "-Wint-conversion"\n#define ISOTUNE_ENTRY\n'
_CXX_START = """\
struct isotune_array {
    void *isotune_address;
    template <class isotune_type> operator isotune_type *() const {
        return static_cast<isotune_type *>(isotune_address);
    }
};
#define ISOTUNE_ENTRY extern "C"
"""
# The compiler takes this for a file's name, so an error there begins with it.
_ARGUMENT = "the manifest's argument "
_Compiled = tuple[bytes, Sequence[Sequence[signatures.ParameterType]]]


def build(
    configuration: Configuration,
    launches: Sequence[Launch],
    files: Mapping[str, str],
) -> Program:
    spec, path = configuration.spec, PurePosixPath(configuration.spec.file)
    is_cxx, types = path.suffix in _CXX_SUFFIXES, configuration.types()
    entries = [replace(each, kernel=f"isotune_launch_{n}") for n, each in enumerate(launches)]
    text = configured(files[spec.file], configuration) + "\n\n#undef float\n#undef double\n"
    text += _CXX_START if is_cxx else _C_START
    for entry, launch in zip(entries, launches, strict=True):
        text += _entry(entry.kernel, launch, types, is_cxx)
    probe = cxx_signatures.Probe(launches) if is_cxx else c_signatures.Probe(launches, types)

    # Beside the original, which stays as it is for the compiler to quote from.
    unit = str(path.with_name("isotune-configured.cc" if is_cxx else "isotune-configured.c"))
    contents = {name: each.encode() for name, each in {**files, unit: text + probe.source}.items()}
    options = configuration.options() + ["-lstdc++"] * is_cxx

    def compiled() -> _Compiled:
        library = compile_library(contents, options, unit, probe.read)
        return library, probe.parameters(library)

    try:
        library, parameters = cache.once(_Compiled, (unit, contents[unit], options), compiled)
    except CandidateError as error:
        raise _explained(error, configuration) from None
    for launch, taken in zip(launches, parameters, strict=True):
        signatures.check(launch, taken, types, converted=True)
    return Program(library, tuple(entries))


def _entry(name: str, launch: Launch, types: Mapping[str, ArgumentType], is_cxx: bool) -> str:
    formal = ", ".join(f"void *isotune_{n}" for n in range(len(launch.arguments))) or "void"
    actual = ",".join(
        f"\n{line_one(_ARGUMENT + each)}{_passed(f'isotune_{n}', types[each], is_cxx)}"
        for n, each in enumerate(launch.arguments)
    )
    here = line_one(f"the manifest's call of {launch.kernel}")
    # Without the parentheses, C would take an unknown name for a function defined elsewhere.
    return (
        f'{here}ISOTUNE_ENTRY __attribute__((__visibility__("default"))) void {name}({formal}) '
        f"{{ ({launch.kernel})({actual}\n{here}); }}\n"
    )


def _passed(address: str, argument: ArgumentType, is_cxx: bool) -> str:
    if argument.is_array:
        return f"isotune_array{{{address}}}" if is_cxx else address
    return f"__extension__ *({_type(str(argument.dtype))} *){address}"


def _explained(error: CandidateError, configuration: Configuration) -> CandidateError:
    if not (blamed := re.match(rf"{_ARGUMENT}(\w+):", str(error))):
        return error
    argument = configuration.spec.argument(blamed[1])
    what = f"{'an array' if argument.shape else 'a scalar'} of {argument.dtype}"
    reason = f"the function can't take {argument.name}, which is {what}; check its type and place"
    return CandidateError(error.outcome, f"{reason}\n{error}")


def _type(dtype: str) -> str:
    return _TYPES.get(dtype, "__UINT8_TYPE__" if "float8" in dtype else f"__{dtype.upper()}_TYPE__")
