"""What is known of each device's compiler. The registry names one of these functions for each."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from isotune_runner.build import cc, cuda_installation
from isotune_runner.errors import Unavailable
from isotune_runner.provenance.modules import installed
from isotune_runner.provenance.programs import after, output_of

_CC_VARIABLES = (
    *("CC", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"),
    *("LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
)
_BUILD_VARIABLES = (
    *("CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "LD_PRELOAD"),
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
)
_OPENCL_VARIABLES = ("PYOPENCL_BUILD_OPTIONS", "POCL_EXTRA_BUILD_FLAGS")


@dataclass(frozen=True)
class Compiler:
    versions: dict[str, str]
    words: Sequence[str] = ()
    """What its command line has besides a workload's options."""


def host(options: Sequence[str]) -> Compiler:
    try:
        command = cc.compiler_command()
    except Unavailable:
        return Compiler({})
    version = output_of(*command, "--version").partition("\n")[0]
    # Each folder that it searches is on a line of its own, after a space.
    searched = re.findall(r"^ (/.*)", output_of(*command, "-E", "-v", "-xc", os.devnull), re.M)
    # Its version vouches for its own headers, which take megabytes.
    folders = [each for each in searched if not re.search(r"/lib\w*/(gcc|clang)/", each)]
    folders = [*filter(os.path.isdir, folders), *_split("CPLUS_INCLUDE_PATH")]
    words = [*command, *(f"-I{each}" for each in folders), *_libraries(command, options)]
    return Compiler({"cc": version} | _variables(_CC_VARIABLES), words)


def nvrtc(options: Sequence[str]) -> Compiler:
    """The versions of its wheels, or a toolkit's file name, vouch for NVIDIA's headers too."""
    library = cuda_installation.nvrtc_library()
    if library is None:
        return Compiler({})
    wheels = installed(cuda_installation.wheels(int(library.suffix[1:])))
    return Compiler({"nvrtc": library.resolve().name} | wheels)


def opencl(options: Sequence[str]) -> Compiler:
    """The compiler is the driver's."""
    variables = _variables(_OPENCL_VARIABLES)
    return Compiler(installed(["pyopencl"]) | variables, " ".join(variables.values()).split())


def of_a_program() -> dict[str, str]:
    """A command or a Python function may compile for itself, as make and Triton do."""
    return _variables([*_CC_VARIABLES, *_BUILD_VARIABLES])


def _libraries(command: Sequence[str], options: Sequence[str]) -> list[str]:
    """The files that `-l` may stand for."""
    line = " ".join([*command, *options])
    folders = [*re.findall(r"[ ,]-L[ ,]?([^ ,]+)", line), *_split("LIBRARY_PATH")]
    folders += [*after("-L", options), *(each[2:] for each in options if each.startswith("-L/"))]
    found = []
    for name in dict.fromkeys(re.findall(r"[ ,]-l ?([^ ,]+)", line)):
        files = [name[1:]] if name.startswith(":") else [f"lib{name}.so", f"lib{name}.a"]
        found += [os.path.join(folder, file) for folder in folders for file in files]
        found.append(output_of(*command, f"-print-file-name={files[0]}").strip())
    return found


def _split(variable: str) -> list[str]:
    return os.environ.get(variable, "").split(os.pathsep)


def _variables(names: Sequence[str]) -> dict[str, str]:
    return {f"${name}": value for name in names if (value := os.environ.get(name))}
