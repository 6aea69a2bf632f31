"""Prepares an OpenCL kernel, which only the worker's context can compile."""

from collections.abc import Sequence
from pathlib import Path

from isotune_runner.build.program import Launch, Program
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.preamble import configured, rooted


def build(
    configuration: Configuration, launches: Sequence[Launch], source: str, folder: Path
) -> Program:
    beside = (folder / configuration.spec.file).parent
    options = (f"-I{beside}", *rooted(configuration.options(), folder), f"-I{folder}")
    return Program(configured(source, configuration).encode(), tuple(launches), options=options)
