"""Starts or continues a file's runs on this machine.

A runner is started before any slow import, so that both processes import at the same time.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from isotune.host.startup import lasting, without_certificates
from isotune.local.runner_process import RunnerProcess
from isotune.runs.errors import BadManifest
from isotune.schema.names import CACHE_VARIABLE

if TYPE_CHECKING:
    from isotune.manifest.parsing import Manifest
    from isotune.runs.progress import Progress
    from isotune.schema.run import TuningRun


def run_locally(
    file: str, load_progress: Callable[[], "Progress"], *, fresh: bool, cache: bool = True
) -> Iterator["TuningRun"]:
    """Each run of the file, as it ends. The next starts only when the caller asks for it."""
    uncached = {} if cache else {CACHE_VARIABLE: ""}
    with contextlib.ExitStack() as started:
        early = started.enter_context(RunnerProcess(os.environ | uncached, early=True))
        with lasting():
            from isotune.runs.manifests import environment_of, read_manifests
            from isotune.schema.model import FieldError
        manifests = read_manifests(file)
        environments = [environment_of(manifest.run) | uncached for manifest in manifests]
        if any(manifest.run.spec.suspend for manifest in manifests):
            said = "spec.suspend: only a cluster can hold a run back; remove it"
            raise BadManifest.at(file, said)

        for place, (manifest, environment) in enumerate(zip(manifests, environments, strict=True)):
            if place or environment != early.environment:
                started.close()
                early = started.enter_context(RunnerProcess(environment, early=True))
            try:
                run = _run(manifest, early, load_progress, fresh)
            except FieldError as error:
                raise BadManifest.at(file, f"{error.field}: {error}") from None
            started.close()
            yield run


def _run(
    manifest: "Manifest",
    early: RunnerProcess,
    load_progress: Callable[[], "Progress"],
    fresh: bool,
) -> "TuningRun":
    spec, environment = manifest.run.spec, dict(early.environment)
    with lasting(), without_certificates():
        from isotune.local.subcommands import discover_for, query_for
        from isotune.protocol.subcommands import Discovery, EarlyStart

        early.begin(EarlyStart(query=query_for(spec), preload=spec.workload.chosen.slow_import))
        from isotune.runs.local_run import tune

        progress = load_progress()
    answer = early.survey()
    # If there is none, the subcommand will say how its process ended.
    discovery = Discovery.model_validate_json(answer) if answer else discover_for(spec, environment)
    return tune(manifest, discovery, environment, early, progress, fresh=fresh)
