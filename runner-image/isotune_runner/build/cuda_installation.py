"""Where NVRTC and the CUDA headers are: in NVIDIA's wheels, or in an installed toolkit.

One environment may hold parts of two major versions, because PyTorch brings an NVRTC of its own,
without all of the headers. A compiler is only ever given headers of its own major version.
"""

import functools
import os
import re
import shutil
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

# By major version: the name of a wheel, and a path in it.
_LIBRARIES = {
    12: ("nvidia-cuda-nvrtc-cu12", "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"),
    13: ("nvidia-cuda-nvrtc", "nvidia/cu13/lib/libnvrtc.so.13"),
}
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


def nvrtc_library() -> Path | None:
    """The one whose headers are most complete. Of equals the older, which suits more drivers."""
    found = []
    for major, place in _LIBRARIES.items():
        if library := _in_wheel(*place) or _in_toolkit(major, f"lib*/libnvrtc.so.{major}"):
            found.append((not _has_wheels(major), not has_all_headers(major), major, library))
    return min(found)[-1] if found else None


def header_folders(major: int) -> list[Path]:
    """Those of the wheels, then a toolkit's if a wheel is missing. There may be none."""
    folders = [path for place in _HEADERS.get(major, ()) if (path := _in_wheel(*place))]
    if not _has_wheels(major) and (toolkit := _toolkit(major)):
        folders += [toolkit / "include", toolkit / "include" / "cccl"]
    return [each for each in dict.fromkeys(folders) if each.is_dir()]


def wheels(major: int) -> list[str]:
    """The names of those that may hold NVRTC and the headers."""
    return [wheel for wheel, _ in (_LIBRARIES[major], *_HEADERS[major])]


def has_all_headers(major: int) -> bool:
    return _has_wheels(major) or _toolkit(major) is not None


def _has_wheels(major: int) -> bool:
    return major in _HEADERS and all(_in_wheel(*place) for place in _HEADERS[major])


def _in_wheel(wheel: str, path: str) -> Path | None:
    try:
        found = Path(str(metadata.distribution(wheel).locate_file(path)))
    except metadata.PackageNotFoundError:
        return None
    return found if found.exists() else None


def _in_toolkit(major: int, pattern: str) -> Path | None:
    toolkit = _toolkit(major)
    return min(toolkit.glob(pattern), default=None) if toolkit else None


@functools.cache
def _toolkit(major: int) -> Path | None:
    """The folder that holds `include` and `lib`."""
    for root in _toolkit_roots():
        for header in (*root.glob("targets/*/include/cuda.h"), *root.glob("include/cuda.h")):
            version = re.search(rb"#define CUDA_VERSION (\d+)", header.read_bytes())
            if version and int(version[1]) // 1000 == major:
                return header.parents[1]
    return None


def _toolkit_roots() -> Iterator[Path]:
    if named := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        yield Path(named)
        return
    yield Path(sys.prefix)  # conda installs it here.
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parents[1]
    yield from sorted(Path("/usr/local").glob("cuda*"))
