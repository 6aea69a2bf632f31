"""CUDA source to a cubin, with NVRTC. Needs no driver."""

import ctypes
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isotune.schema.trial import Outcome
from isotune_runner.build import cuda_installation
from isotune_runner.build.diagnostics import with_headline
from isotune_runner.build.precompiled_headers import PrecompiledHeaders, prelude
from isotune_runner.errors import CandidateError, Unavailable

INSTALL_ADVICE = (
    "run `pip install '.[cuda12]'` in a clone of isotune, or '.[cuda13]' beside a PyTorch for "
    "CUDA 13"
)

# How NVRTC reports one of NVIDIA's own headers that it can't find.
_MISSING_HEADER = re.compile(
    r'(?:cannot|could not) open source file "('
    r"(?:crt|cuda|nv|cub|thrust|cooperative_groups)/[^\"]+"
    r"|(?:cuda_(?:fp\d+|bf16|runtime|runtime_api|pipeline|awbarrier)|cuComplex|mma|math_constants"
    r'|cooperative_groups|builtin_types|vector_(?:types|functions))\.h)"'
)
_FIRST_TO_PRECOMPILE = (12, 8)
_QUIETLY = "--pch-messages=false"
_precompiled = PrecompiledHeaders()


@dataclass(frozen=True)
class Compilation:
    cubin: bytes
    lowered: dict[str, str]
    """What the cubin calls each of the names that were asked for."""
    ptx: str = field(compare=False)
    log: str = field(compare=False)


def architecture_for(capability: int) -> str:
    """What to compile for a GPU of compute capability 86, 90 and so on.

    From Hopper on, instructions such as `wgmma`, and the macros that announce them, need the `a`.
    """
    return f"sm_{capability}{'a' if capability >= 90 else ''}"


def compile_cubin(source: str, architecture: str, options: Sequence[str] = ()) -> bytes:
    """Compiles for an architecture such as `sm_90`. Fast math is off unless `options` ask."""
    return compile_named(source, architecture, options, "kernel.cu", {}, ()).cubin


def compile_named(
    source: str,
    architecture: str,
    options: Sequence[str],
    path: str,
    headers: Mapping[str, str],
    names: Sequence[str],
) -> Compilation:
    """`names` are such as `scale<4>` or `&filter`.

    Naming a template's instance makes it. Includes are looked for beside `path`.
    """
    require_support(architecture)

    def run(text: str, named: Sequence[str], *more: str) -> Compilation:
        return _compile(text, architecture, [*options, *more], path, headers, named)

    opening = prelude(source) if version() >= _FIRST_TO_PRECOMPILE else ""
    key = (opening, architecture, tuple(options), path, tuple(headers.items()))
    if file := _precompiled.file(key, lambda option: run(opening, (), option, _QUIETLY)):
        compiled = run(opening + source, names, f"--use-pch={file}", _QUIETLY)
    else:
        compiled = run(source, names)
    if not compiled.cubin:
        raise CandidateError(
            Outcome.BUILD_FAILED,
            f"NVRTC made no cubin with the options {list(options)}; remove those that ask for "
            "a virtual architecture or link-time optimization",
        )
    if opening:
        _precompiled.note(key)
    return compiled


def _compile(
    source: str,
    architecture: str,
    options: Sequence[str],
    path: str,
    headers: Mapping[str, str],
    names: Sequence[str],
) -> Compilation:
    nvrtc = _bindings()
    flags = [f"--gpu-architecture={architecture}", *options, *_standing_flags()]
    texts, titles = [t.encode() for t in headers.values()], [n.encode() for n in headers]
    program = _value(
        nvrtc.nvrtcCreateProgram(source.encode(), path.encode(), len(headers), texts, titles)
    )
    try:
        for name in names:
            _value(nvrtc.nvrtcAddNameExpression(program, name.encode()))
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), [f.encode() for f in flags])
        log = _text(_fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program))
        if status != 0:
            _require_headers(log)
            raise CandidateError(Outcome.BUILD_FAILED, with_headline(log) or status.name)
        ptx = _text(_fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, program))
        cubin = _fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, program)
        lowered = {
            name: _value(nvrtc.nvrtcGetLoweredName(program, name.encode())).decode()
            for name in names
        }
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return Compilation(cubin, lowered, ptx, log)


@functools.cache
def _bindings() -> Any:
    try:
        from cuda.bindings import nvrtc

        # The bindings use an NVRTC that is already loaded, and else the newest that they find.
        if library := cuda_installation.nvrtc_library():
            for each in (*library.parent.glob("libnvrtc-builtins.so.*.*"), library):
                ctypes.CDLL(str(each))
        nvrtc.nvrtcVersion()
    except (ImportError, OSError, RuntimeError) as error:
        raise Unavailable(f"NVRTC, the CUDA compiler, is missing; {INSTALL_ADVICE}") from error
    return nvrtc


def version() -> tuple[int, int]:
    _, major, minor = _bindings().nvrtcVersion()
    return major, minor


def require_driver(cuda_version: int) -> None:
    """Cubins load on any driver of their major version or a later one. 12040 is CUDA 12.4."""
    if version()[0] > (offered := cuda_version // 1000):
        other = ", or install the extra cuda12" if offered == 12 else ""
        raise Unavailable(
            f"the driver supports CUDA {offered}, and can't load what NVRTC {version()[0]} "
            f"compiles; upgrade the driver{other}"
        )


def require_support(architecture: str) -> None:
    supported = _value(_bindings().nvrtcGetSupportedArchs())
    named = re.fullmatch(r"sm_(\d+)[af]?", architecture)
    if named is None or int(named[1]) not in supported:
        major, minor = version()
        raise Unavailable(
            f"NVRTC {major}.{minor} can't compile for {architecture!r}, only for "
            f"{', '.join(f'sm_{number}' for number in supported)}; the extra cuda12 serves older "
            "GPUs, and cuda13 newer ones"
        )


def header_folders() -> list[Path]:
    return cuda_installation.header_folders(version()[0])


def _require_headers(log: str) -> None:
    """A header that the machine lacks is no fault of the candidate's."""
    major = version()[0]
    if (missing := _MISSING_HEADER.search(log)) and not cuda_installation.has_all_headers(major):
        raise Unavailable(
            f"the CUDA header {missing[1]} is missing; run `pip install '.[cuda{major}]'` in a "
            f"clone of isotune, or set CUDA_HOME to a toolkit of CUDA {major}"
        )


@functools.cache
def _standing_flags() -> tuple[str, ...]:
    flags = [f"--include-path={folder}" for folder in header_folders()]
    if version() >= (12, 9):
        # To reach the driver's cache NVRTC would call cuInit. A builder must stay off the GPU,
        # and CUDA fails in every process forked after that call.
        flags.append("--no-cache")
    return tuple(flags)


def _fetch(get_size: Any, get_bytes: Any, program: Any) -> bytes:
    content = bytearray(_value(get_size(program)))
    if content:
        _value(get_bytes(program, content))
    return bytes(content)


def _text(content: bytes) -> str:
    return content.rstrip(b"\0").decode(errors="replace").strip()


def _value(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != 0:
        raise CandidateError(Outcome.BUILD_FAILED, f"NVRTC failed with {status.name}")
    return values[0] if values else None
