"""Gives a kernel's source its configuration, and its compiler the paths to include from."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from isotune.schema.text import without_bom
from isotune_runner.workloads.kernel.configuration import Configuration

_INCLUDE = re.compile(r"(?:-I|--include-path=?) *(.*)")
# ??/ is the trigraph for a backslash.
_MAY_RUN_ON = re.compile(r"\\|\?\?/|/\*")


def configured(source: str, configuration: Configuration) -> str:
    """With macros ahead of it. As -D options, some names break NVRTC's own header."""
    defines = [_define(name, value) for name, value in configuration.macros().items()]
    # A byte order mark is allowed only at the very start.
    return "".join([*defines, line_one(configuration.spec.file), without_bom(source)])


def _define(name: str, value: object) -> str:
    text = " ".join(str(value).splitlines())
    # An empty comment comes between a backslash and the end of the line, and closes an open one.
    return f"#define {name} {text}{' /**/' if _MAY_RUN_ON.search(text) else ''}\n"


def line_one(name: str) -> str:
    """Makes the compiler count from here, under this name."""
    return f"#line 1 {json.dumps(name, ensure_ascii=False)}\n"


def rooted(options: Sequence[str], folder: Path) -> list[str]:
    """`options`, with each relative include path starting from `folder`.

    A compiler that runs inside our process is not in the run's folder.
    """
    found, rest = [], iter(options)
    for option in rest:
        match = _INCLUDE.fullmatch(option)
        found.append(f"-I{folder / (match[1] or next(rest, ''))}" if match else option)
    return found
