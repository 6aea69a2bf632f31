"""Reading the manifest that a command is given, and `isotune validate`."""

import json
import os
import sys
from pathlib import Path

from isotune.api.documents import LARGEST_MANIFEST
from isotune.api.manifest import Manifest, ManifestError, parse_manifests
from isotune.api.run import TuningRun
from isotune.cli.exits import Stop, escaped
from isotune.results.units import counted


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
        raise Stop(f"can't read {file}: {error.strerror}") from None


def read_manifests(file: str) -> list[Manifest]:
    try:
        return parse_manifests(*read_source(file))
    except OSError as error:
        raise Stop(f"can't read {file}: {error.strerror}") from None
    except ManifestError as error:
        raise Stop(str(error)) from None


def environment_of(run: TuningRun) -> dict[str, str]:
    for index, variable in enumerate(run.spec.runner.env):
        if variable.value_from and variable.name not in os.environ:
            raise Stop(
                f"spec.runner.env[{index}].valueFrom: only a cluster can look this up; "
                f"set {variable.name} in your shell"
            )
    given = {each.name: each.value or "" for each in run.spec.runner.env if not each.value_from}
    return os.environ | given


def validate_file(file: str, *, as_json: bool) -> None:
    for manifest in read_manifests(file):
        name, budget = manifest.run.metadata.name, manifest.run.spec.search.max_trials
        size = manifest.space.size() if manifest.space else None
        for warning in manifest.space.warnings if manifest.space else ():
            print(escaped(f"warning: {warning}"), file=sys.stderr)
        count, exact = (size.count, size.exact) if size else (None, False)
        if as_json:
            data = {"name": name, "spaceSize": count, "spaceSizeExact": exact, "maxTrials": budget}
            print(json.dumps(data))
            continue
        if size is None:
            space = "a space that MetaSchedule makes for the device"
        elif count is None:
            space = "a continuous space"
        else:
            space = (
                counted(count, "configuration") if exact else f"about {count:.3g} configurations"
            )
        print(f"{name}: valid. Up to {counted(budget, 'trial')}, from {space}.")
