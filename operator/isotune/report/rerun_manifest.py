"""The manifest that repeats a run, fit to be passed around."""

import hashlib
from dataclasses import dataclass

from isotune.formats.manifest_yaml import manifest_yaml
from isotune.report.redaction import HIDDEN, Redactor, is_secret
from isotune.schema.run import TuningRun

_ROOM_FOR_FILES = 200_000


@dataclass(frozen=True)
class Recipe:
    yaml: str
    needs: list[str]
    """What must be supplied beside it."""


def recipe(run: TuningRun, censor: Redactor) -> Recipe:
    spec = run.spec.model_dump(mode="json", exclude_defaults=True, exclude={"files", "suspend"})
    spec["search"] = spec.get("search", {}) | {"seed": run.spec.search.seed}
    needs = []
    for place, variable in enumerate(run.spec.runner.env):
        if is_secret(variable):
            spec["runner"]["env"][place]["value"] = HIDDEN
            needs.append(f"The value of {variable.name}, which looks like a secret and is hidden.")

    room = _ROOM_FOR_FILES
    for name, text in sorted(run.spec.files.items(), key=lambda each: len(each[1])):
        if (room := room - len(text)) >= 0:
            spec.setdefault("files", {})[name] = text
        else:
            digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
            needs.append(f"The file {name}, which is too large to show (SHA-256 {digest}).")
    named = sorted(set(run.spec.named_files().values()) - set(run.spec.files))
    needs += [f"The file {name}, which was not in the manifest." for name in named]
    if run.spec.files_from:
        needs.append("The files that filesFrom names.")
    needs += [f"The run {name}, for a warm start." for name in run.spec.search.warm_start]

    # No annotations: kubectl keeps a copy of the whole manifest in one, secrets and all.
    heading = {"apiVersion": run.api_version, "kind": run.kind}
    manifest = heading | {"metadata": {"name": run.metadata.name}, "spec": censor.within(spec)}
    return Recipe(manifest_yaml(manifest), needs)
