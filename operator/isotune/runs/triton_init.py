"""Writes a first manifest for a Triton kernel."""

import ast
import os
import re
from pathlib import Path

from isotune.formats.manifest_yaml import manifest_yaml
from isotune.formats.triton_source import NoKernel, spec_for
from isotune.runs.errors import CommandError
from isotune.runs.manifests import read_source
from isotune.runs.output_files import write
from isotune.schema.files import as_text
from isotune.schema.names import API_VERSION, KIND

_ADVICE = """\
# make_inputs and the sizes in problems are guesses from the source, so correct them.
# isotune record can collect your program's real sizes, for problems.file.
# Add workload.python.reference, or outputs are compared with the first configuration's.
# With no GPU, add device: {kind: cpu} and use small sizes. That checks results, but not speed.
"""
_OF_A_LIST = (
    "# The space is the kernel's @triton.autotune list. Give spec.space to search further.\n"
)


def first_manifest(reference: str, out: str | None) -> str:
    """Returns where it was written."""
    file, _, kernel = reference.rpartition(":")
    if not (file.endswith(".py") and kernel.isidentifier()):
        raise CommandError(f"{reference} is not FILE.py:KERNEL; give one such as ops.py:my_kernel")
    path, out = Path(file), out or str(Path(file).with_name(f"{kernel}.yaml"))
    if out != "-" and os.path.lexists(out):
        raise CommandError(f"{out} exists and would be lost; move it, or give another --out")
    folder = Path(os.path.abspath(out)).parent  # noqa: PTH100 (links stay as they are)
    if not (whole := Path(os.path.abspath(path))).is_relative_to(folder):  # noqa: PTH100
        raise CommandError(f"--out: a manifest must lie beside {file} or above it; give another")
    try:
        spec = spec_for(_parsed(path), whole.relative_to(folder).as_posix(), kernel)
    except NoKernel as error:
        raise CommandError(f"{file} {error}") from None
    if neighbours := sorted(_imported(whole, {whole}) - {whole}):
        spec["filesFrom"] = [{"path": each.relative_to(folder).as_posix()} for each in neighbours]
    name = "-".join(re.findall("[a-z0-9]+", kernel.lower()))[:40].strip("-") or "kernel"
    manifest = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec}
    write(out, [(_ADVICE + _OF_A_LIST * ("space" not in spec) + manifest_yaml(manifest)).encode()])
    return out


def _parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(as_text(read_source(str(path))[0]))
    except SyntaxError as error:
        raise CommandError(f"{path}:{error.lineno}: {error.msg}; correct it") from None
    except ValueError as error:
        raise CommandError(f"{path} {error}") from None


def _imported(path: Path, found: set[Path]) -> set[Path]:
    """Adds the files beside it that it imports, and theirs."""
    for node in ast.walk(_parsed(path)):
        names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        for name in [node.module] if isinstance(node, ast.ImportFrom) and node.module else names:
            if (other := path.with_name(f"{name}.py")).is_file() and other not in found:
                found.add(other)
                _imported(other, found)
    return found
