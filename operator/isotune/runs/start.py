"""`isotune run`."""

import importlib

from isotune.host.startup import import_aiohttp_without_tls, lasting
from isotune.local.runner_process import RunnerProcess
from isotune.local.subcommands import discover_for
from isotune.runs.errors import INTERRUPTED, CommandError
from isotune.runs.manifests import environment_of, read_manifests
from isotune.schema.model import FieldError


def run_file(file: str, *, fresh: bool, as_json: bool) -> int:
    """Returns the exit code of the run that did worst."""
    manifests = read_manifests(file)
    environments = [environment_of(manifest.run) for manifest in manifests]
    if any(manifest.run.spec.suspend for manifest in manifests):
        raise CommandError(f"{file}: spec.suspend: only a cluster can hold a run back; remove it")
    worst = 0
    for manifest, environment in zip(manifests, environments, strict=True):
        with RunnerProcess(environment) as early:
            discovery = discover_for(manifest.run.spec, environment, meanwhile=_import_the_rest)
            from isotune.cli.run import conclude
            from isotune.runs.local_run import tune

            try:
                run = tune(manifest, discovery, environment, early, fresh=fresh)
            except FieldError as error:
                raise CommandError(f"{file}: {error.field}: {error}") from None
        worst = max(worst, conclude(run, as_json=as_json, file=file))
        if worst == INTERRUPTED:
            break
    return worst


def _import_the_rest() -> None:
    with lasting():
        import_aiohttp_without_tls()
        importlib.import_module("isotune.runs.local_run")
