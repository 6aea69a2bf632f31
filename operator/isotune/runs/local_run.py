"""Takes one run on this machine from its manifest to its end."""

from contextlib import ExitStack, closing
from datetime import UTC, datetime
from functools import partial

from isotune.ledger import runs
from isotune.ledger.summary import Summary
from isotune.local import reservation
from isotune.local.deadline import Deadline
from isotune.local.reservation import NoDevice, Reservation
from isotune.local.runner_process import RunnerProcess
from isotune.local.store import Busy, LocalStore, Revision, default_folder
from isotune.local.subcommands import SubcommandFailed, ask
from isotune.local.supervisor import LocalSupervisor
from isotune.manifest.parsing import Manifest
from isotune.protocol.messages import Definition, Stage
from isotune.protocol.provenance import Provenance
from isotune.protocol.subcommands import Discovery, ProvenanceQuery
from isotune.results.status import Placement, outline, status_of
from isotune.results.units import counted
from isotune.runs.device_claims import claim
from isotune.runs.errors import FAILED, CommandError
from isotune.runs.manifests import exact_size
from isotune.runs.progress import Progress
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec
from isotune.schema.trial import Device


def tune(
    manifest: Manifest,
    discovery: Discovery,
    environment: dict[str, str],
    early: RunnerProcess,
    progress: Progress,
    *,
    fresh: bool,
) -> TuningRun:
    try:
        with closing(LocalStore(default_folder())) as home:
            return _run(home, manifest, discovery, environment, early, progress, fresh)
    except Busy as error:
        raise CommandError(str(error), FAILED) from None


def _run(
    home: LocalStore,
    manifest: Manifest,
    discovery: Discovery,
    environment: dict[str, str],
    early: RunnerProcess,
    progress: Progress,
    fresh: bool,
) -> TuningRun:
    run = manifest.run
    if not discovery.devices:
        return _unavailable(run, discovery.notes[0])

    definition = Definition.of(manifest.local_spec, manifest.files, discovery.devices[0].kind)
    trace = partial(_trace, discovery, environment)
    holding = home.hold(run, definition, trace, progress.say, fresh=fresh)
    with holding as revision, ExitStack() as locks:
        summary = home.summary(revision)
        if summary.stage is Stage.FINISHED:
            progress.say(f"{revision.title} has already finished. Add --fresh to tune it again.")
        else:
            if run.spec.ttl_seconds_after_finished is not None:
                progress.say("Note: ttlSecondsAfterFinished is for a cluster; local runs are kept")
            deadline = Deadline(run.spec.active_deadline_seconds)
            try:
                with deadline:
                    reservations = _reserve(run.spec, discovery, revision, summary, progress)
                    for each in reservations:
                        locks.callback(each.lock.close)
                    supervisor = LocalSupervisor(
                        home.ledger, revision.uid, reservations, environment, early
                    )
                    _tune(
                        supervisor, home.describe(revision), summary, exact_size(manifest), progress
                    )
            except NoDevice as error:
                return _unavailable(run, str(error))
            except KeyboardInterrupt:
                if deadline.passed:
                    late = Reason.DeadlineExceeded(str(run.spec.active_deadline_seconds))
                    home.ledger.do(runs.fail, revision.uid, late)
                else:
                    progress.say("Interrupted.")
    return home.describe(revision)


def _trace(
    discovery: Discovery, environment: dict[str, str], definition: Definition, used: Device | None
) -> Provenance:
    alike = [each for each in discovery.devices if used and each.model == used.model]
    query = ProvenanceQuery(definition=definition, device=(alike or discovery.devices)[0])
    try:
        return ask("provenance", query, Provenance, environment)
    except SubcommandFailed as error:
        advice = "add --fresh to start a new revision"
        raise CommandError(f"can't tell what has changed: {error}; {advice}", FAILED) from None


def _unavailable(run: TuningRun, why: str) -> TuningRun:
    status = outline(1, Placement(0), None, datetime.now(UTC), failure=Reason.Unavailable(why))
    return run.model_copy(update={"status": status})


def _reserve(
    spec: Spec, discovery: Discovery, revision: Revision, summary: Summary, progress: Progress
) -> list[Reservation]:
    for note in discovery.notes:
        progress.say(f"Note: {note}")
    wanted, where = spec.device, "a recording"
    if spec.workload.chosen.is_recorded:
        reservations = reservation.without_devices(discovery, wanted.count)
    else:
        if summary.devices:
            discovery = reservation.of_model(discovery, summary.devices[0].model)
        title, strict = f"run {revision.title}", spec.isolation.policy == "Strict"
        reservations = claim(
            discovery, title, progress.say, wanted.count, wanted.cores, strict=strict
        )
        device, count = reservations[0].allocation.device, len(reservations)
        if count < wanted.count:
            is_all = count == reservation.capacity(discovery, device.model, wanted.cores)
            short = "this machine has only" if is_all else "others' locks leave only"
            progress.say(f"Note: device.count is {wanted.count}, but {short} {count}")
        where = f"{counted(count, f'{device.kind} device')}: {device.model}"
    verb = f"Resuming {revision.title} after {counted(summary.total, 'trial')}"
    progress.say(f"{verb if summary.total else f'Tuning {revision.title}'} on {where}")
    return reservations


def _tune(
    supervisor: LocalSupervisor,
    run: TuningRun,
    summary: Summary,
    space_size: int | None,
    progress: Progress,
) -> None:
    def as_of(summary: Summary) -> TuningRun:
        # The supervisor keeps a runner going, whether or not one has registered yet.
        placement = Placement(len(summary.leased) or 1)
        status = status_of(summary, placement, None, summary.updated_at)
        return run.model_copy(update={"status": status})

    def on_summary(summary: Summary) -> None:
        if summary.stage is not Stage.FINISHED:
            watcher.on_status(as_of(summary))

    with progress.watch(as_of(summary), space_size, is_local=True) as watcher:
        supervisor.work(watcher.on_trial, watcher.on_news, on_summary)
