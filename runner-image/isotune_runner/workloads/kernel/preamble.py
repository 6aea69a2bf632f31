"""Puts a configuration ahead of the source. As -D options, some names break NVRTC's own header."""

import json

from isotune.schema.text import without_bom
from isotune_runner.workloads.kernel.configuration import Configuration


def configured(source: str, configuration: Configuration) -> str:
    defines = [
        f"#define {name} {' '.join(str(value).splitlines())}\n"
        for name, value in configuration.macros().items()
    ]
    # A byte order mark is allowed only at the very start.
    return "".join([*defines, line_one(configuration.spec.file), without_bom(source)])


def line_one(name: str) -> str:
    """Makes the compiler count from here, under this name."""
    return f"#line 1 {json.dumps(name, ensure_ascii=False)}\n"
