"""`isotune validate`."""

import json
import sys

from isotune.manifest.parsing import Manifest
from isotune.results.units import counted
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError, escaped
from isotune.runs.manifests import environment_of, read_manifests
from isotune.schema.model import FieldError
from isotune.schema.registry import USUAL_DEVICE


def validate_file(
    file: str, *, as_json: bool, build: bool = False, architecture: str | None = None
) -> None:
    if architecture is not None and not build:
        raise CommandError("--arch: applies to --build; add that, or remove it")
    for manifest in read_manifests(file):
        name, budget = manifest.run.metadata.name, manifest.run.spec.budget(manifest.problem_count)
        for warning in manifest.space.warnings if manifest.space else ():
            print(escaped(f"warning: {warning}"), file=sys.stderr)
        for advice in manifest.only_here:
            print(escaped(f"note: for isotune run only: {advice}"), file=sys.stderr)
        count, exact, space = _space(manifest)
        data: dict[str, object] = {"name": name, "spaceSize": count, "spaceSizeExact": exact}
        data["maxTrials"] = budget
        over = ""
        if manifest.problems:
            data["problems"] = manifest.problem_count
            over = f" over {counted(manifest.problem_count, 'problem')}"
            space += " for the first" * (manifest.problem_count > 1)
        if manifest.run.spec.workload.chosen.finds_problems():
            data["maxTrials"] = given = manifest.run.spec.search.max_trials
            over = f" {'over the' if given else 'for each of the'} model's subgraphs"
        lines = [f"{name}: valid. Up to {counted(budget, 'trial')}{over}, from {space}."]
        if build:
            data["build"], said = _build(file, manifest, architecture)
            lines += said
        print(json.dumps(data) if as_json else escaped("\n".join(lines)))


def _space(manifest: Manifest) -> tuple[int | None, bool, str]:
    if manifest.run.spec.space_is_found:
        return None, False, "the kernel's @triton.autotune list"
    if manifest.space is None:
        return None, False, "a space that MetaSchedule makes for the device"
    count, exact = manifest.space.size()
    if count is None:
        return None, False, "a continuous space"
    words = (
        counted(count, "configuration")
        if exact
        else f"about {count:.3g} configuration{'s' * (count != 1)}"
    )
    if manifest.space.depends_on_device:
        return count, False, f"{words}, less those that the GPU's limits rule out"
    return count, exact, words


def _build(file: str, manifest: Manifest, architecture: str | None) -> tuple[object, list[str]]:
    """What was built, for JSON and in words."""
    # A plain check must start quickly.
    from isotune.local.subcommands import SubcommandFailed, ask
    from isotune.protocol.messages import Definition, Limits
    from isotune.protocol.subcommands import BuildQuery, BuildReport

    name, spec = manifest.run.metadata.name, manifest.run.spec
    if spec.workload.chosen.finds_space():
        why = "Triton compiles for the arguments of a real launch"
        return None, [f"Nothing was built: {why}. With device.kind: cpu, a run checks results."]
    if not spec.workload.chosen.is_built:
        return None, [f"Nothing was built: a {spec.workload.kind} workload has no build step."]
    # As in a cluster. A laptop that validates is seldom the machine that tunes.
    kind = USUAL_DEVICE if spec.device_kind == "auto" else spec.device_kind
    try:
        definition = Definition.of(manifest.local_spec, manifest.files, kind)
        timeout = Limits.of(spec).build_timeout
        query = BuildQuery(definition=definition, architecture=architecture, timeout=timeout)
        report = ask("build", query, BuildReport, environment_of(manifest.run, complete=False))
    except FieldError as error:
        raise CommandError(f"{file}: {name}: {error.field}: {error}") from None
    except SubcommandFailed as error:
        raise CommandError(
            f"{file}: {name}: {error}", BAD_INPUT if error.bad_input else FAILED
        ) from None
    device = report.device
    target = device.model
    if device.architecture:
        limits = f"{device.sm_count} SMs, {device.max_shared_memory} bytes of shared memory"
        target = f"{device.architecture} ({device.model}: {limits})"
    lines = [f"The default configuration builds for {target}. Nothing was run."]
    described = device.model_dump(mode="json", exclude={"id", "driver"}, exclude_none=True)
    data = {"device": described, "parameters": report.parameters, "notes": report.notes}
    return data, [*lines, *(f"Note: {each}" for each in report.notes)]
