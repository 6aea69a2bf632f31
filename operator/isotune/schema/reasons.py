"""Every reason that a condition can give, each with its message."""

from enum import Enum

from isotune.schema.model import Model

_LONGEST_DETAIL = 2000


class Cause(Model):
    """A condition's reason and message."""

    reason: str
    message: str


class Reason(Enum):
    # Scheduled
    Starting = "Waiting for runners to start."
    RunnersStarted = "{detail} running."
    RunnersReleased = "The run has ended, and needs no device."
    Unschedulable = (
        "No node can take a runner now; it starts when one can. The scheduler says: {detail}"
    )
    OnlySharedGpus = (
        "Every GPU node that could take a runner is time-sliced, or under MPS, MIG or vGPU, where "
        "timings can't be trusted. The run starts when a node offers whole GPUs. Seen: {detail}"
    )
    NoSuchModel = (
        "No node is labelled with the GPU that device.model names. Add one, or make a new run with "
        "another model. {detail}"
    )
    NodeAvoided = (
        "Waiting for another node, since runners could not start on {detail}. The namespace's "
        "Events say why. If no other takes them, they are tried there again later."
    )
    ContainerNotStarted = (
        "A runner's container can't start. Check its image, pull secrets, env and volumes. {detail}"
    )
    PodRefused = (
        "Kubernetes refuses to create the runners. Check the namespace's quota and admission "
        "policies. {detail}"
    )
    RunnerRestarting = "Trying again. {detail}"
    ConfigMapMissing = "Waiting for the ConfigMap {detail}. Create it in this namespace."
    WaitingForWarmStart = (
        "Waiting for the run {detail}, which search.warmStart names, to enter the ledger. Its own "
        "conditions say what holds it up."
    )
    Suspended = "The run holds no device. Set spec.suspend to false to continue it."
    Queued = "Waiting for Kueue to admit the runners from the queue {detail}."
    NoSuchQueue = "Kueue has no LocalQueue {detail} in this namespace. Create it, or name another."
    QuotaExceeded = (
        "This namespace's runs fill its quota of {detail} in the ledger. Delete runs that you no "
        "longer need, and have an administrator purge them or raise the chart's namespaceQuota. "
        "The run then carries on."
    )
    Deleted = "The TuningRun was deleted before its end."
    Interrupted = "Stopped before its end. Run the same manifest again to continue."

    # Isolated
    NothingTimed = "No candidate has been timed."
    Clean = "No other user of the device was seen in {detail}"
    Disturbed = "Another user of the device was seen in {detail}"
    Unverified = "Candidates are timed one at a time, but not every check could run for {detail}"
    DeviceBusy = "No undisturbed timing was had. {detail}"
    WaitingForQuiet = "Waiting for a quiet device, for up to isolation.timeout. {detail}"
    Replayed = "The timings come from a recording, and not from a device."

    # Complete
    InProgress = "The run has not ended."
    InFinals = "The search has ended, and the best candidates are being timed again.{detail}"
    RunFailed = "The run failed; the Failed condition says why."
    BudgetSpent = "Tried {detail}. Raise search.maxTrials to continue."
    SpaceExhausted = "Tried {detail}, and the search found no others."
    SearchGaveUp = (
        "Tried {detail}. The space can't be listed and may hold more, but sampling missed them."
    )
    TargetReached = "Tried {detail}, and the best meets search.target."
    PatienceSpent = "Tried {detail}, the latest without a gain. Raise search.patience to continue."
    TimeSpent = "Tried {detail} in the time allowed. Raise search.maxDuration to continue."

    # Failed
    NoFailure = "The run has not failed."
    InvalidSpec = "{detail}"
    Unavailable = "The runner lacks something: {detail}"
    NoValidCandidate = "No candidate ran correctly. The commonest error: {detail}"
    ModelFailed = (
        "Its subgraphs were tuned, but the whole model failed: {detail} Once the cause is "
        "mended, running it again, or changing its spec, repeats only this step."
    )
    DeviceNotExclusive = (
        "The device stayed busy for all of isolation.timeout. {detail} Stop its other user or "
        "raise isolation.timeout, and the run carries on. To time on a shared device, with each "
        "timing labelled, make a new run with isolation.policy: Report."
    )
    DeadlineExceeded = (
        "The run did not finish within activeDeadlineSeconds ({detail}). The best so far is kept. "
        "Raise or remove the deadline to continue."
    )
    RunnersFailed = "A runner ended before its work was done: {detail}"

    # Stored
    LedgerUnavailable = (
        "The ledger can't use its database, so this status may be stale. Give it room or bring it "
        "back, and the run carries on. {detail}"
    )
    NotInLedger = (
        "The ledger's database doesn't hold this run's trials; it is new, or an older backup. "
        "Restore a backup that has them and restart the operator, or delete the run and apply it "
        "again to start over."
    )

    def __call__(self, detail: str = "") -> Cause:
        if len(detail) > _LONGEST_DETAIL:
            detail = detail[:_LONGEST_DETAIL] + " [cut]"
        return Cause(reason=self.name, message=self.value.format(detail=detail))
