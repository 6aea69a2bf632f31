"""Starts or continues a file's runs on this machine. Its slow imports wait until discovery."""

import importlib
from collections.abc import Callable, Iterator

from isotune.host.startup import lasting, without_certificates
from isotune.local.runner_process import RunnerProcess
from isotune.local.subcommands import discover_for
from isotune.runs.errors import BadManifest
from isotune.runs.manifests import environment_of, read_manifests
from isotune.runs.progress import Progress
from isotune.schema.model import FieldError
from isotune.schema.names import CACHE_VARIABLE
from isotune.schema.run import TuningRun


def run_locally(
    file: str, load_progress: Callable[[], Progress], *, fresh: bool, cache: bool = True
) -> Iterator[TuningRun]:
    """Each run of the file, as it ends. The next starts only when the caller asks for it."""
    manifests = read_manifests(file)
    uncached = {} if cache else {CACHE_VARIABLE: ""}
    environments = [environment_of(manifest.run) | uncached for manifest in manifests]
    if any(manifest.run.spec.suspend for manifest in manifests):
        raise BadManifest.at(file, "spec.suspend: only a cluster can hold a run back; remove it")

    def import_the_rest() -> None:
        with lasting(), without_certificates():
            importlib.import_module("isotune.runs.local_run")
            load_progress()

    for manifest, environment in zip(manifests, environments, strict=True):
        with RunnerProcess(
            environment, preload=manifest.run.spec.workload.chosen.slow_import
        ) as early:
            discovery = discover_for(manifest.run.spec, environment, meanwhile=import_the_rest)
            from isotune.runs.local_run import tune

            try:
                run = tune(manifest, discovery, environment, early, load_progress(), fresh=fresh)
            except FieldError as error:
                raise BadManifest.at(file, f"{error.field}: {error}") from None
        yield run
