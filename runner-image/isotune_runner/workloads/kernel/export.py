"""A kernel's winner: its source under its defines, what that includes, and how to launch it."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from pydantic import JsonValue

from isotune.protocol.messages import Definition
from isotune.protocol.subcommands import ExportResult
from isotune.schema.files import check_names
from isotune.schema.trial import Candidate
from isotune.schema.workloads.kernel import KernelArgument
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads import exported_launches
from isotune_runner.workloads.kernel import by_value, dtypes
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.preamble import configured

_COMPUTED_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include[ \t]+\w", re.M)


def export_winner(definition: Definition, winner: Candidate, folder: Path) -> ExportResult:
    configuration = Configuration.of(definition, winner.values)
    spec = configuration.spec
    main = spec.file.removeprefix("./")
    files = definition.files | {main: configured(definition.files[main], configuration)}
    try:
        check_names(files)
    except ValueError as error:
        raise WorkloadError(f"spec.files: {error}") from None
    options = _options(configuration, PurePosixPath(main))
    for name in _needed(main, files, options):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name].encode())
    calls = configuration.launches(baseline=False)
    return ExportResult(
        details={
            "language": spec.language,
            "file": main,
            "compilerOptions": [*options],
            "launches": exported_launches.described(calls, geometry=spec.language != "c"),
            "arguments": [_argument(each, configuration) for each in spec.arguments],
        }
    )


def _options(configuration: Configuration, main: PurePosixPath) -> list[str]:
    """With those that a runner adds, for a compiler that is started in the folder."""
    given = configuration.options()
    if configuration.spec.language == "c":
        is_cxx = main.suffix in (".cc", ".cpp", ".cxx")
        return ["-O2", "-I.", *given, *["-lstdc++"] * is_cxx, "-lm"]
    # OpenCL is given text, so it doesn't know where the source lies.
    beside = configuration.spec.language == "opencl" and len(main.parts) > 1
    return [*[f"-I{main.parent}"] * beside, *given, "-I."]


def _needed(main: str, files: Mapping[str, str], options: Iterable[str]) -> set[str]:
    """Errs towards too many: only a preprocessor knows which includes are reached."""
    needed, unread = {main}, [files[main], *options]
    while unread:
        text = unread.pop()
        if _COMPUTED_INCLUDE.search(text):
            return set(files)
        named = {name for name in files.keys() - needed if PurePosixPath(name).name in text}
        needed |= named
        unread += [files[name] for name in named]
    return needed


def _argument(argument: KernelArgument, configuration: Configuration) -> JsonValue:
    if argument.struct:
        laid_out = by_value.structs(configuration)[argument.name]
        offsets: JsonValue = [offset for _, offset in laid_out.members]
        layout = {"offsets": offsets, "size": laid_out.size, "align": laid_out.alignment}
        return {"name": argument.name, "struct": [*argument.struct], **layout}
    if argument.tensor_map:
        return {"name": argument.name, "tensorMap": _tensor_map(argument, configuration)}
    found: dict[str, JsonValue] = {"name": argument.name, "dtype": argument.dtype}
    if argument.shape:
        found |= {"shape": [*configuration.shape(argument)], "role": argument.role}
        if argument.fill is not None:
            found["fill"] = argument.fill
    else:
        value = configuration.numbers()[argument.name]
        found["value"] = str(value).strip("()") if isinstance(value, complex) else value
    if argument.symbol:
        found["symbol"] = configuration.filled_in(argument.symbol)
    return found


def _tensor_map(argument: KernelArgument, configuration: Configuration) -> JsonValue:
    """As a manifest has it, with every field given."""
    made = by_value.tensor_maps(configuration)[argument.name]
    width = dtypes.stored(configuration.spec.argument(made.source).dtype).itemsize
    return {
        "of": made.source,
        "box": [*made.box],
        "shape": [*made.shape],
        "strides": [each // width for each in made.strides],
        "swizzle": made.swizzle,
        "l2Promotion": made.l2_promotion,
        "outOfBounds": "nan" if made.fills_with_nan else "zeros",
    }
