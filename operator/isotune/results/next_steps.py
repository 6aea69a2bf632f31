"""The commands that are worth typing after a run."""

import shlex

from isotune.results import screens
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun


def where_flags(namespace: str | None, context: str | None) -> list[str]:
    return (["-n", namespace] if namespace else []) + (["--context", context] if context else [])


def command_for(run: TuningRun, subcommand: str) -> str:
    """For a message. Plain `isotune` reads local runs, even if this is `kubectl isotune`."""
    where = where_flags(run.metadata.namespace, run.context)
    return shlex.join(["isotune", subcommand, screens.title(run, numbered=True), *where])


def next_steps(run: TuningRun, context: str | None, file: str | None) -> list[tuple[str, str]]:
    """Each command with its purpose. `file` is a local run's manifest."""
    assert run.status
    status, name, namespace = run.status, screens.title(run), run.metadata.namespace
    where = where_flags(namespace, context)

    def isotune(*words: str) -> str:
        return shlex.join(["isotune", *words, *where])

    again = [(isotune("run", file), "Carry on")] if file and file != "-" else []
    trials = [(isotune("trials", name), "Every trial")] if status.trials.total else []
    if namespace and run.spec.ttl_seconds_after_finished == 0:
        return []
    if status.phase == "Succeeded":
        report = isotune("report", name), "See the report"
        if screens.is_benchmark(run):
            saving = isotune("export", name, "--out", f"{run.metadata.name}.json")
            return [(saving, "Keep it to compare"), report]
        # An export never replaces files, so each revision needs a folder of its own.
        how = "table" if status.table and not run.spec.workload.chosen.own_strategy else "best"
        how = "triton" if run.spec.space_is_found else how
        use = isotune("export", name, "--format", how, "--out", f"{name.replace('@', '-')}-{how}")
        if status.model:
            return [(isotune("table", name), "Every subgraph"), report, (use, "Use the model")]
        if status.table:
            return [(isotune("table", name), "Every row"), report, (use, "Use the table"), *trials]
        best = use, "Use the winner"
        return (
            [report, *trials] if run.spec.workload.chosen.is_recorded else [report, best, *trials]
        )

    failed = status.condition("Failed")
    reason = failed.reason if failed and failed.status == "True" else None
    if reason == Reason.NoValidCandidate.name and trials:
        return [(isotune("trials", name, "1"), "A whole message"), *trials]
    if reason == Reason.InvalidSpec.name:
        return []
    if namespace:
        describing = shlex.join(["kubectl", "describe", "trun", name, *where])
        return [(describing, "Its events"), *trials]
    if reason == Reason.Unavailable.name:
        return [("isotune doctor", "Check this machine")]
    if reason == Reason.DeviceNotExclusive.name:
        return [("isotune devices", "See who uses it"), *again]
    return [*again, *trials]
