"""Builds a C kernel.

A CPU device passes only pointers, so each launch goes through a small function that is compiled
with the source. The compiler then sees the call, and refuses a wrong name or count of arguments.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from isotune.schema.workloads.kernel import KernelArgument
from isotune.schema.workloads.kernel_dtypes import Dtype
from isotune_runner.build.cc import compile_library
from isotune_runner.build.program import Launch, Program
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.preamble import configured, line_one

# Compilers that have a bfloat16 or a float8 are rare, so a function gets its bits.
_TYPES: dict[Dtype, str] = {
    "bool": "__UINT8_TYPE__",
    "float16": "_Float16",
    "bfloat16": "__UINT16_TYPE__",
    "float32": "float",
    "float64": "double",
    "complex64": "float _Complex",
    "complex128": "double _Complex",
}
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx")
_C_START = """\
#pragma GCC diagnostic error "-Wint-conversion"
#define ISOTUNE_ENTRY
#define ISOTUNE_ARRAY(address) address
"""
_CXX_START = """\
struct isotune_array {
    void *isotune_address;
    template <class isotune_type> operator isotune_type *() const {
        return static_cast<isotune_type *>(isotune_address);
    }
};
#define ISOTUNE_ENTRY extern "C"
#define ISOTUNE_ARRAY(address) isotune_array{address}
"""


def build(
    configuration: Configuration, launches: Sequence[Launch], files: Mapping[str, str]
) -> Program:
    spec, path = configuration.spec, PurePosixPath(configuration.spec.file)
    is_cxx = path.suffix in _CXX_SUFFIXES
    declared = {each.name: each for each in spec.arguments}
    entries = [replace(each, kernel=f"isotune_launch_{n}") for n, each in enumerate(launches)]
    text = configured(files[spec.file], configuration) + "\n\n"
    text += _CXX_START if is_cxx else _C_START
    for entry, launch in zip(entries, launches, strict=True):
        text += line_one(f"the manifest's call of {launch.kernel}")
        text += _entry(entry.kernel, launch.kernel, [declared[name] for name in launch.arguments])

    # Beside the original, which stays as it is for the compiler to quote from.
    unit = str(path.with_name("isotune-configured.cc" if is_cxx else "isotune-configured.c"))
    contents = {name: each.encode() for name, each in {**files, unit: text}.items()}
    options = [*configuration.options(), *(["-lstdc++"] if is_cxx else [])]
    return Program(compile_library(contents, options, only=unit), tuple(entries))


def _entry(name: str, function: str, arguments: Sequence[KernelArgument]) -> str:
    formal = ", ".join(f"void *isotune_{n}" for n in range(len(arguments))) or "void"
    actual = ", ".join(
        f"ISOTUNE_ARRAY(isotune_{n})" if each.shape else f"*({_type(each.dtype)} *)isotune_{n}"
        for n, each in enumerate(arguments)
    )
    # Without the parentheses, C would take an unknown name for a function defined elsewhere.
    return (
        f'ISOTUNE_ENTRY __attribute__((__visibility__("default"))) void {name}({formal}) '
        f"{{ ({function})({actual}); }}\n"
    )


def _type(dtype: Dtype) -> str:
    return _TYPES.get(dtype, "__UINT8_TYPE__" if "float8" in dtype else f"__{dtype.upper()}_TYPE__")
