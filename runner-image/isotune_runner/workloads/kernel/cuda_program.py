"""Builds a CUDA kernel. NVRTC tells what the cubin calls each name, mangled or not."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from isotune_runner.build import cache
from isotune_runner.build.nvrtc import Compilation, compile_named
from isotune_runner.build.program import Launch, Program, Symbol
from isotune_runner.build.standard_headers import IMPLICIT, STANDARD_HEADERS
from isotune_runner.devices import checks, signatures
from isotune_runner.errors import CandidateError
from isotune_runner.workloads.kernel import by_value, cxx_signatures
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.preamble import configured, rooted

# nvcc applies these to host code alone, and NVRTC refuses them.
_FOR_HOST_CODE = ("-O0", "-O1", "-O2", "-O3")


def build(
    configuration: Configuration,
    launches: Sequence[Launch],
    source: str,
    folder: Path,
    architecture: str,
) -> Program:
    spec = configuration.spec
    symbols = [
        Symbol(configuration.filled_in(each.symbol), each.name, configuration.size(each))
        for each in spec.arguments
        if each.symbol
    ]
    unbuilt = Program(
        b"",
        tuple(launches),
        symbols=tuple(symbols),
        tensor_maps=by_value.tensor_maps(configuration),
        structs=by_value.structs(configuration),
    )
    expressions = {each.kernel: each.kernel for each in launches}
    expressions |= {each.name: f"&{each.name}" for each in symbols}
    probed = _can_probe(configuration)
    asked = {each: cxx_signatures.of_kernel(each.kernel) for each in launches if probed}
    held = {each: cxx_signatures.of_symbol(each.name) for each in symbols if probed}
    names = [*dict.fromkeys([*expressions.values(), *asked.values(), *held.values()])]
    compiled = cache.once(
        Compilation,
        (configured(source, configuration), configuration.options(), names, architecture),
        lambda: replace(compile_source(configuration, source, folder, architecture, names), ptx=""),
    )
    structs, types = dict(unbuilt.structs), configuration.types()
    sizes = {each.name: by_value.size_and_alignment(each, structs)[0] for each in spec.arguments}
    for launch, name in asked.items():
        checks.check_argument_sizes(launch, cxx_signatures.sizes(compiled.lowered[name]), sizes)
        signatures.check(launch, cxx_signatures.parameters(compiled.lowered[name]), types)
    for symbol, name in held.items():
        [variable] = cxx_signatures.parameters(compiled.lowered[name])
        signatures.check_symbol(symbol, variable, types[symbol.source])
    mangled = {name: compiled.lowered[expression] for name, expression in expressions.items()}
    return replace(unbuilt, binary=compiled.cubin, mangled=mangled)


def _can_probe(configuration: Configuration) -> bool:
    """The probe needs C++11."""
    return not any(each.endswith("c++03") for each in configuration.options())


def compile_source(
    configuration: Configuration,
    source: str,
    folder: Path,
    architecture: str,
    names: Sequence[str],
    more_options: Sequence[str] = (),
) -> Compilation:
    given = [each for each in configuration.options() if each not in _FOR_HOST_CODE]
    probe = cxx_signatures.PROBE * _can_probe(configuration)
    try:
        return compile_named(
            IMPLICIT + configured(source, configuration) + probe,
            architecture,
            [*rooted(given, folder), f"-I{folder}", *more_options],
            str(folder / configuration.spec.file),
            STANDARD_HEADERS,
            names,
        )
    except CandidateError as error:
        raise CandidateError(error.outcome, str(error).replace(f"{folder}/", "")) from None
