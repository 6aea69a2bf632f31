"""Parses NVIDIA's headers once in a process, in place of once for each candidate.

CUB or cooperative groups take NVRTC over a second to parse. It can load them precompiled, but only
where they open the source, and a candidate's parameters come first. So they are included once
more at the very top, and their guards make nothing of the source's own lines.
"""

import os
import re
import tempfile
from collections.abc import Callable, Hashable
from pathlib import Path

from isotune_runner.build.standard_headers import IMPLICIT, STANDARD_HEADERS
from isotune_runner.errors import CandidateError

# One may take 150 MB of disk, and options that hold parameters could ask for any number.
_MOST_FILES = 2

_TOOLKIT = r"cuda_(?:fp16|bf16|fp8|pipeline)\.h|mma\.h|cooperative_groups\.h"
_LIBRARIES = r"(?:cooperative_groups|cub|cuda)/[\w./]+"
_PASSED_OVER = "|".join(map(re.escape, [*STANDARD_HEADERS, "cuda_runtime.h"]))
# The macros by which those headers are configured.
_SETTING = r"_|CUDA|CUB_|CCCL|LIBCUDACXX|THRUST|NV|NDEBUG"
_OPENING = re.compile(
    rf"""\s+ | //[^\n\\]*\n | /\*(?s:.*?)\*/ | {re.escape(IMPLICIT)}
    | \#(?:line[ ][^\n]* | pragma[ ]once)
    | \#define[ ]+(?!{_SETTING})\w+[ ][^\n\\/]*\n
    | \#include[ ]*<(?:(?P<header>{_TOOLKIT}|{_LIBRARIES})|{_PASSED_OVER})>""",
    re.VERBOSE,
)


def prelude(source: str) -> str:
    """Includes those of NVIDIA's headers that come before anything that could alter them."""
    lines, position = [], 0
    while piece := _OPENING.match(source, position):
        position = piece.end()
        if piece["header"]:
            lines.append(f"#include <{piece['header']}>\n")
    return "".join([*lines, "#pragma nv_hdrstop\n#line 1\n"]) if lines else ""


class PrecompiledHeaders:
    """A file is valid only in the process that made it, so none is kept between runs."""

    def __init__(self) -> None:
        self._met: set[Hashable] = set()
        self._files: dict[Hashable, str | None] = {}

    def note(self, key: Hashable) -> None:
        """Call this once a source has compiled as written, with the prelude and options of `key`.

        Until then nothing is precompiled: a single build would gain nothing, and a parameter
        whose name breaks a header must fail here as it would in the user's own build.
        """
        self._met.add(key)

    def file(self, key: Hashable, compile_prelude: Callable[[str], object]) -> str | None:
        """`compile_prelude` is given one more option. None means: compile the source as written."""
        if key in self._met and key not in self._files and len(self._files) < _MOST_FILES:
            self._files[key] = _create(compile_prelude)
        return self._files.get(key)


def _create(compile_prelude: Callable[[str], object]) -> str | None:
    try:
        with tempfile.TemporaryDirectory(prefix="isotune-pch-") as folder:
            path = Path(folder, "prelude.pch")
            compile_prelude(f"--create-pch={path}")
            # Builders end by being killed. A file that is open but has no name goes with them.
            return f"/proc/self/fd/{os.open(path, os.O_RDONLY)}"
    except (CandidateError, OSError):
        return None  # No room on the disk, or in NVRTC's heap for headers. That costs only time.
