"""Reading the manifest that a command is given."""

import os
import sys
from pathlib import Path

from isotune.manifest.documents import LARGEST_MANIFEST
from isotune.manifest.parsing import Manifest, ManifestError, parse_manifests
from isotune.runs.errors import BadManifest, CommandError
from isotune.schema.run import TuningRun


def read_source(file: str) -> tuple[bytes, str, Path]:
    """Its content, its name for messages, and the folder of the files beside it."""
    # One byte too many is enough for a refusal.
    enough = LARGEST_MANIFEST + 1
    try:
        if file == "-":
            return sys.stdin.buffer.read(enough), "standard input", Path()
        with Path(file).open("rb") as opened:
            return opened.read(enough), file, Path(file).parent
    except OSError as error:
        raise CommandError(f"can't read {file}: {error.strerror}") from None


def read_manifests(file: str) -> list[Manifest]:
    try:
        return parse_manifests(*read_source(file))
    except OSError as error:
        raise CommandError(f"can't read {file}: {error.strerror}") from None
    except ManifestError as error:
        raise BadManifest(str(error), error.causes) from None


def environment_of(run: TuningRun, *, complete: bool = True) -> dict[str, str]:
    """If it need not be `complete`, it may lack what only a cluster can look up."""
    return os.environ | variables_of(run, complete=complete)


def variables_of(run: TuningRun, *, complete: bool = True) -> dict[str, str]:
    """What the run adds to this process's environment."""
    for index, variable in enumerate(run.spec.runner.env):
        if complete and variable.value_from and variable.name not in os.environ:
            raise CommandError(
                f"spec.runner.env[{index}].valueFrom: only a cluster can look this up; "
                f"set {variable.name} in your shell"
            )
    return {each.name: each.value or "" for each in run.spec.runner.env if not each.value_from}


def exact_size(manifest: Manifest) -> int | None:
    space = manifest.space
    size = space.size() if space and not (space.depends_on_device or manifest.problems) else None
    return size.count if size and size.exact else None
