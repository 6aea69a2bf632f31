"""CUDA source to a cubin, with NVRTC and headers from NVIDIA's wheels. Needs no driver."""

import functools
import re
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from isotune.api.trial import Outcome
from isotune_runner.compilers.diagnostics import with_headline
from isotune_runner.compilers.precompiled_headers import PrecompiledHeaders, prelude
from isotune_runner.errors import CandidateError, Unavailable

INSTALL_ADVICE = (
    "run `pip install '.[cuda12]'` in a clone of isotune ('.[cuda13]' to use CUDA 13 instead)"
)

# For each major version of NVRTC, the wheels with its headers and their folders. A toolkit on
# the machine is left out on purpose: it may be of another version.
_HEADERS = {
    12: (
        ("nvidia-cuda-runtime-cu12", "nvidia/cuda_runtime/include"),
        ("nvidia-cuda-nvcc-cu12", "nvidia/cuda_nvcc/include"),
        ("nvidia-cuda-cccl-cu12", "nvidia/cuda_cccl/include"),
    ),
    13: (
        ("nvidia-cuda-runtime", "nvidia/cu13/include"),
        ("nvidia-cuda-crt", "nvidia/cu13/include"),
        ("nvidia-cuda-cccl", "nvidia/cu13/include/cccl"),
    ),
}

_FIRST_TO_PRECOMPILE = (12, 8)
_QUIETLY = "--pch-messages=false"
_precompiled = PrecompiledHeaders()


def compile_cubin(source: str, architecture: str, options: Sequence[str] = ()) -> bytes:
    """Compiles for an architecture such as `sm_90`. Fast math is off unless `options` ask."""
    return compile_named(source, architecture, options, "kernel.cu", {}, ())[0]


def compile_named(
    source: str,
    architecture: str,
    options: Sequence[str],
    path: str,
    headers: Mapping[str, str],
    names: Sequence[str],
) -> tuple[bytes, dict[str, str]]:
    """A cubin, and what it calls each of `names`, such as `scale<4>` or `&filter`.

    Naming a template's instance makes it. Includes are looked for beside `path`.
    """
    _require_support(architecture)

    def run(text: str, named: Sequence[str], *more: str) -> tuple[bytes, dict[str, str]]:
        return _compile(text, architecture, [*options, *more], path, headers, named)

    opening = prelude(source) if version() >= _FIRST_TO_PRECOMPILE else ""
    key = (opening, architecture, tuple(options), path, tuple(headers.items()))
    if file := _precompiled.file(key, lambda option: run(opening, (), option, _QUIETLY)):
        cubin, lowered = run(opening + source, names, f"--use-pch={file}", _QUIETLY)
    else:
        cubin, lowered = run(source, names)
    if not cubin:
        raise CandidateError(
            Outcome.BUILD_FAILED,
            f"NVRTC made no cubin with the options {list(options)}; remove those that ask for "
            "a virtual architecture or link-time optimization",
        )
    if opening:
        _precompiled.note(key)
    return cubin, lowered


def _compile(
    source: str,
    architecture: str,
    options: Sequence[str],
    path: str,
    headers: Mapping[str, str],
    names: Sequence[str],
) -> tuple[bytes, dict[str, str]]:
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
        if status != 0:
            log = _fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, program)
            text = log.rstrip(b"\0").decode(errors="replace").strip()
            raise CandidateError(Outcome.BUILD_FAILED, with_headline(text) or status.name)
        cubin = _fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, program)
        lowered = {
            name: _value(nvrtc.nvrtcGetLoweredName(program, name.encode())).decode()
            for name in names
        }
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return cubin, lowered


@functools.cache
def _bindings() -> Any:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()  # The library itself is loaded by the first call.
    except (ImportError, RuntimeError) as error:
        raise Unavailable(f"NVRTC, the CUDA compiler, is missing; {INSTALL_ADVICE}") from error
    return nvrtc


def version() -> tuple[int, int]:
    _, major, minor = _bindings().nvrtcVersion()
    return major, minor


def _require_support(architecture: str) -> None:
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
    major, minor = version()
    if major not in _HEADERS:
        raise Unavailable(f"NVRTC {major}.{minor} is not supported; {INSTALL_ADVICE}")
    folders = []
    for wheel, folder in _HEADERS[major]:
        try:
            folders.append(Path(str(metadata.distribution(wheel).locate_file(folder))))
        except metadata.PackageNotFoundError:
            raise Unavailable(
                f"the CUDA headers of {wheel} are missing; run `pip install '.[cuda{major}]'` "
                "in a clone of isotune"
            ) from None
    return folders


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


def _value(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != 0:
        raise CandidateError(Outcome.BUILD_FAILED, f"NVRTC failed with {status.name}")
    return values[0] if values else None
