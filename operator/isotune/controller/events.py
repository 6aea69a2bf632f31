"""Events: ours, for each turn that a run takes, and Kubernetes', for pods that don't start."""

import logging
from datetime import datetime

from isotune.controller.api_server import ApiError, ApiServer
from isotune.controller.objects import Job, Pod, RunObject
from isotune.schema.names import API_VERSION, KIND
from isotune.schema.reasons import Reason
from isotune.schema.status import Condition, Status

_log = logging.getLogger(__name__)

_UNEVENTFUL = {
    reason.name
    for reason in (
        Reason.Starting,
        Reason.RunnersReleased,
        Reason.NothingTimed,
        Reason.Clean,
        Reason.Unverified,
        Reason.Replayed,
        Reason.InProgress,
        Reason.InFinals,
        Reason.RunFailed,
        Reason.NoFailure,
    )
}
_REPEATING = ("Reconciling", "Stalled")
_LONGEST_MESSAGE = 1024


def turns(before: Status | None, after: Status) -> list[Condition]:
    earlier = {(each.type, each.reason) for each in before.conditions} if before else set()
    return [
        each
        for each in after.conditions
        if (each.type, each.reason) not in earlier
        and each.reason not in _UNEVENTFUL
        and each.type not in _REPEATING
    ]


async def post(api: ApiServer, run: RunObject, turn: Condition, now: datetime) -> None:
    intended = turn.reason in (Reason.Suspended.name, Reason.Queued.name)
    good = intended or (turn.status == "True" and turn.type != "Failed")
    moment = now.strftime("%Y-%m-%dT%H:%M:%SZ")
    subject = {"name": run.name, "namespace": run.namespace, "uid": run.uid}
    event = {
        "metadata": {"generateName": f"{run.name[:40].rstrip('.-')}-"},
        "involvedObject": {"apiVersion": API_VERSION, "kind": KIND, **subject},
        "type": "Normal" if good else "Warning",
        "reason": turn.reason,
        "message": turn.message[:_LONGEST_MESSAGE],
        "source": {"component": "isotune"},
        "firstTimestamp": moment,
        "lastTimestamp": moment,
        "count": 1,
    }
    try:
        await api.create(f"/api/v1/namespaces/{run.namespace}/events", event)
    except ApiError as error:
        # The status says the same, so this is not worth another pass.
        _log.warning("run %s/%s: can't post an Event: %s", run.namespace, run.name, error)


async def refusal(api: ApiServer, job: Job) -> str | None:
    """Why the Job's controller last failed to create a pod."""
    return await _latest(api, job, "reason=FailedCreate")


async def kubelet_warning(api: ApiServer, pod: Pod) -> str | None:
    """The kubelet's last complaint about a pod that has a node."""
    return await _latest(api, pod, "type=Warning,reason!=FailedScheduling")


async def _latest(api: ApiServer, subject: Job | Pod, which: str) -> str | None:
    selector = f"involvedObject.uid={subject.uid},{which}"
    listing = api.each(f"/api/v1/namespaces/{subject.namespace}/events", fieldSelector=selector)
    found = [(event.get("lastTimestamp") or "", event["message"]) async for event in listing]
    return str(max(found)[1]) if found else None
