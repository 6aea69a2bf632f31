"""Prepares an OpenCL kernel, which only the worker's context can compile."""

from collections.abc import Sequence
from pathlib import Path

from isotune_runner.build.macro_clashes import Macros
from isotune_runner.build.program import Launch, Program
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.preamble import configured, rooted


def build(
    configuration: Configuration, launches: Sequence[Launch], source: str, folder: Path
) -> Program:
    beside = (folder / configuration.spec.file).parent
    options = (f"-I{beside}", *rooted(configuration.options(), folder), f"-I{folder}")
    text, macros = configured(source, configuration), Macros(configuration.macros(), folder)
    return Program(
        text.encode(), tuple(launches), options=options, macros=macros, types=configuration.types()
    )
