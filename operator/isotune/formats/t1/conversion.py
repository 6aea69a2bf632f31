"""Puts a T1 problem's parts together as a manifest."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from isotune.formats.t1.arguments import ImportedArguments
from isotune.formats.t1.geometry import geometry
from isotune.formats.t1.problem import KernelSpecification, T1Error, T1Problem, read_problem
from isotune.formats.t1.sources import Sources, read_sources
from isotune.formats.t1.space import ImportedSpace
from isotune.manifest.validation_errors import mistakes
from isotune.schema.model import FieldError
from isotune.schema.names import API_VERSION, KIND
from isotune.schema.run import TuningRun
from isotune.space.configurations import Configurations

_STRATEGIES = {
    **dict.fromkeys(("random", "randomsample", "randomsearch"), "random"),
    **dict.fromkeys(("bruteforce", "deterministic", "exhaustive", "grid"), "grid"),
}
_MOST_TRIALS = 10_000_000


@dataclass(frozen=True)
class Imported:
    manifest: dict[str, Any]
    warnings: list[str]


def import_t1(content: bytes, path: Path) -> Imported:
    """The kernel is looked for beside `path`, whose stem is the name of last resort."""
    warnings: list[str] = []
    problem = read_problem(content, warnings)
    kernel = problem.kernel_specification
    language = kernel.language.lower()
    if language not in ("cuda", "opencl"):
        raise T1Error(
            f"{kernel.language} can't be run; use CUDA or OpenCL", "KernelSpecification.Language"
        )
    space = ImportedSpace(problem, warnings)
    sources = read_sources(kernel.kernel_file, path.parent, warnings)
    _compare_names(problem, sources, warnings)
    options = _options(kernel, sources, warnings)
    workload = {
        "language": language,
        "file": sources.name,
        "name": _untemplated(kernel.kernel_name),
        **({"compilerOptions": options} if options else {}),
        **geometry(kernel, space),
        **ImportedArguments(kernel, space, sources).to_json(),
    }
    spec: dict[str, Any] = {"workload": {"kernel": workload}, "space": space.to_json()}
    manifest = {
        "apiVersion": API_VERSION,
        "kind": KIND,
        "metadata": {"name": _run_name(problem.general.benchmark_name, path.stem)},
        "spec": spec,
    }
    rest = {
        "device": {"kind": language},
        "search": _search(problem, _validated(manifest), warnings),
        "measurement": _tolerances(kernel, warnings),
        "files": sources.files,
    }
    spec |= {field: value for field, value in rest.items() if value}
    _validated(manifest)
    return Imported(manifest, list(dict.fromkeys(warnings)))


def _validated(manifest: dict[str, Any]) -> TuningRun:
    try:
        run = TuningRun.model_validate(manifest, by_name=False)
        Configurations(run.spec.space).check()
    except ValidationError as error:
        raise T1Error(f"its manifest would be refused: {mistakes(error)[0]}") from None
    except FieldError as error:
        raise T1Error(f"its manifest would be refused: {error.field}: {error}") from None
    return run


def _run_name(*choices: str) -> str:
    names = (re.sub("[^a-z0-9]+", "-", choice.lower())[:63].strip("-") for choice in choices)
    return next(filter(None, names), "imported")


def _untemplated(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _compare_names(problem: T1Problem, sources: Sources, warnings: list[str]) -> None:
    kernel = problem.kernel_specification
    outer, inner = problem.general.benchmark_name.lower(), kernel.benchmark_name.lower()
    if outer not in inner and inner not in outer:
        warnings.append(
            f"KernelSpecification.BenchmarkName: is {inner}, but the file is for {outer}; "
            "check that the arguments are this kernel's"
        )
    function = kernel.kernel_name.partition("<")[0].rpartition("::")[2].strip()
    if sources.files and not re.search(rf"\b{re.escape(function)}\b", sources.code):
        warnings.append(
            f"KernelSpecification.KernelName: {sources.name} doesn't mention {function}; check it"
        )


def _options(kernel: KernelSpecification, sources: Sources, warnings: list[str]) -> list[str]:
    options = []
    for option in filter(str.strip, kernel.compiler_options):
        if kernel.language.lower() == "opencl" and option.lstrip("-").startswith("std="):
            warnings.append(
                f"KernelSpecification.CompilerOptions: OpenCL has no {option}, so it is left out"
            )
        else:
            options.append(_untemplated(option))
    # Kernels written for Kernel Tuner redefine their parameters unless it has defined this.
    if re.search(r"\bkernel_tuner\b", sources.code) or (kernel.problem_size and not sources.files):
        options.append("-Dkernel_tuner=1")
    if pragma := re.search(r"#\s*pragma\s+unroll\s+(loop_unroll_factor\w*)", sources.code):
        warnings.append(
            f"KernelSpecification.KernelFile: {pragma[1]} is a plain #define here, and a factor "
            "of 0 does not remove its pragma; check that the compiler takes it"
        )
    return options


def _search(problem: T1Problem, run: TuningRun, warnings: list[str]) -> dict[str, Any]:
    search: dict[str, Any] = {}
    if problem.search:
        if strategy := _STRATEGIES.get(re.sub("[^a-z]", "", problem.search.name.lower())):
            search["strategy"] = strategy
        else:
            warnings.append(f"Search.Name: there is no {problem.search.name} here; auto is used")
    counts = []
    for budget in problem.budget:
        if budget.type == "TuningDuration":
            search["maxDuration"] = f"{min(math.ceil(budget.budget_value), 999_999)}s"
        elif budget.type == "ConfigurationCount":
            counts.append(budget.budget_value)
        else:
            counts.append(budget.budget_value * _size(run))
    if not counts and ("maxDuration" in search or search.get("strategy") == "grid"):
        counts.append(_size(run))
    if counts:
        search["maxTrials"] = max(1, min(round(min(counts)), _MOST_TRIALS))
    return search


def _size(run: TuningRun) -> int:
    return Configurations(run.spec.space).size().count or 1


def _tolerances(kernel: KernelSpecification, warnings: list[str]) -> dict[str, float]:
    tolerances: dict[str, float] = {}
    for index, reference in enumerate(kernel.reference_arguments):
        if (threshold := reference.validation_threshold) is None:
            continue
        name = "rtol" if reference.validation_method == "SideBySideRelativeComparison" else "atol"
        tolerances[name] = min(threshold, tolerances.get(name, threshold))
        if reference.validation_method == "AbsoluteDifference":
            warnings.append(
                f"KernelSpecification.ReferenceArguments[{index}].ValidationMethod: the threshold "
                "applies to each element here, not to their sum; lower measurement.atol if need be"
            )
    return tolerances
