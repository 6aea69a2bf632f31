"""One pass over one run: admit it, plan, act, then write its status if that has changed."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from isotune.controller import (
    affinity,
    builders,
    deadline,
    device_claims,
    events,
    heartbeats,
    kept_image,
    kueue,
    no_node,
    outage,
    ttl,
)
from isotune.controller.admission import (
    ConfigMapMissing,
    NotInLedger,
    admit,
    is_on_its_way,
    refusal,
)
from isotune.controller.api_server import ApiError, ApiServer, Object
from isotune.controller.crashes import unblamed
from isotune.controller.nodes import GpuNodes, Node
from isotune.controller.objects import Job, Order, Pod, RunObject
from isotune.controller.plan import Plan, plan
from isotune.controller.queue import Queue
from isotune.controller.runner_job import defaults_digest, runner_job
from isotune.controller.settings import Settings
from isotune.controller.watches import Watches
from isotune.ledger import crashes, provenance, quota, retention, runners, runs
from isotune.ledger.database import Ledger
from isotune.ledger.health import Health
from isotune.ledger.summary import Summary
from isotune.metrics.collector import Metrics
from isotune.protocol.messages import Stage
from isotune.results.advice import BuilderState
from isotune.results.status import Placement, outline, status_of
from isotune.schema.model import FieldError
from isotune.schema.reasons import Cause, Reason
from isotune.schema.registry import is_host
from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec
from isotune.schema.status import ResultsAccess, Status

_log = logging.getLogger(__name__)

_WAITING_SECONDS = 5
_NODES_SECONDS = 10
_RESTORE_SECONDS = 60
_QUOTA_SECONDS = 30


def _now() -> datetime:
    return datetime.now(UTC)


def _pin_among(nodes: Sequence[Node], spec: Spec, summary: Summary) -> affinity.Pin:
    pin = affinity.pin(spec.device.model, summary.devices, nodes)
    return affinity.for_kueue(pin, nodes) if kueue.queue_of(spec) else pin


@dataclass(frozen=True)
class Reconciler:
    api: ApiServer
    ledger: Ledger
    watches: Watches
    queue: Queue
    metrics: Metrics
    settings: Settings
    nodes: GpuNodes
    health: Health
    queues: kueue.LocalQueues
    clock: Callable[[], datetime] = _now

    async def __call__(self, uid: str) -> None:
        run = self.watches.runs.get(uid)
        if run and run.is_large and not run.deleting:
            body = await self.api.find(run.path)
            if not body or body["metadata"]["uid"] != uid:
                return  # The watch will tell of its deletion.
            run = RunObject.parse(body, whole=True)
            del body
        if run is None or run.deleting:
            self.metrics.forget(uid)
            await self.ledger.call(retention.mark_deleted, uid)
            return
        if run.resource is None:
            _log.warning("run %s/%s: the CRD is newer than this operator", run.namespace, run.name)
            return
        with self.metrics.reconciling():
            now = self.clock()
            if isinstance(run.resource, Cause):
                status = await self._refuse(run, run.resource, now)
            else:
                status = await self._unless_outage(run, run.resource, now)
            self.metrics.record(uid, run.namespace, run.name, status)
            if heartbeats.is_news(status, run.status):
                self.watches.runs.put(
                    await self.api.replace_status(run.path, uid, status.to_json())
                )
                for turn in events.turns(run.status, status):
                    _log.info("run %s/%s: %s", run.namespace, run.name, turn.reason)
                    await events.post(self.api, run, turn, now)
            elif (
                not outage.may_be_stale(run, status)
                and (left := ttl.seconds_left(run.ttl, status, now)) is not None
            ):
                # Only once the last status is written, which itself brings another pass.
                if left > 0:
                    self.queue.add_within(uid, left)
                else:
                    await self.api.delete_if_unchanged(run.path, uid, run.version)

    async def _unless_outage(self, run: RunObject, resource: TuningRun, now: datetime) -> Status:
        if trouble := self.health.trouble:
            self.queue.add_within(run.uid, _WAITING_SECONDS)
            return outage.frozen(run, Reason.LedgerUnavailable(trouble), now)
        try:
            return await self._advance(run, resource, now)
        except NotInLedger:
            for job in self.watches.jobs.of(run):
                if not job.ended:
                    await self.api.delete(job.path)
            self.queue.add_within(run.uid, _RESTORE_SECONDS)
            return outage.lost(run, now)

    async def _advance(self, run: RunObject, resource: TuningRun, now: datetime) -> Status:
        if refused := refusal(run):
            return await self._refuse(run, refused, now)
        # Before the summary, so that it has all that a Job seen as ended has reported.
        jobs = [job for job in self.watches.jobs.of(run) if not job.is_builder]
        pods = [pod for pod in self.watches.pods.of(run) if not pod.is_builder]
        previous = deadline.status_so_far(resource, run.status)
        left = deadline.seconds_left(resource, previous, now)
        late = Reason.DeadlineExceeded(str(resource.spec.active_deadline_seconds))
        try:
            summary = await self._admit(run, resource)
        except FieldError as error:
            return await self._refuse(run, Reason.InvalidSpec(f"{error.field}: {error}"), now)
        if isinstance(summary, Cause):
            if resource.spec.suspend:
                return outline(run.generation, Placement(0, Reason.Suspended()), previous, now)
            if left is not None and left <= 0:
                return await self._refuse(run, late, now)
            is_full = summary.reason == Reason.QuotaExceeded.name
            pause = _QUOTA_SECONDS if is_full else _WAITING_SECONDS
            self.queue.add_within(run.uid, min(left or pause, pause))
            return outline(run.generation, Placement(0, summary), previous, now)

        if left is not None and summary.stage is not Stage.FINISHED:
            if left <= 0:
                await self.ledger.call(runs.fail, run.uid, late)
                return await self._advance(run, resource, now)
            self.queue.add_within(run.uid, left)

        if dead := unblamed(summary, pods):
            # Before the plan, since a death may add the trial that keeps a Job from being barren.
            for runner, cause in dead.items():
                await self.ledger.call(crashes.record_crash, run.uid, runner, cause)
            return await self._advance(run, resource, now)

        self.metrics.record_activity(run.uid, summary.activity)
        if summary.leased and summary.stage is not Stage.FINISHED:
            self.queue.add_within(run.uid, heartbeats.REFRESH_SECONDS)

        resource = kueue.with_its_labels(resource)
        if image := kept_image.to_keep(resource.spec, summary, jobs):
            await self.ledger.call(provenance.keep_image, run.uid, image)
            summary = replace(summary, image=image)
        defaults = defaults_digest(resource.spec, kept_image.settings_for(summary, self.settings))
        pause_for = await self._over_quota(run, resource.spec, summary)
        step = plan(resource.spec, summary, jobs, pods, now, defaults, pause_for)
        placement = await self._act(run, resource, summary, step)
        if resource.spec.workload.chosen.compiles():
            placed = [] if pause_for or step.fail else pods
            found = await self._keep_builders(run, resource, summary, placed)
            placement = replace(placement, builders=found)
        access = ResultsAccess(
            namespace=self.settings.namespace, service=self.settings.service, key=summary.read_key
        )
        return status_of(summary, placement, previous, now).model_copy(update={"results": access})

    async def _admit(self, run: RunObject, resource: TuningRun) -> Summary | Cause:
        """A cause is what it must wait for."""
        try:
            begun, most = outage.has_trials(run), self.settings.quota_bytes
            return await admit(self.api, self.ledger, resource, begun, most)
        except quota.OverQuota:
            return Reason.QuotaExceeded(self.settings.quota)
        except ConfigMapMissing as name:
            return Reason.ConfigMapMissing(str(name))
        except runs.NoEarlierRun as error:
            if is_on_its_way(error.name, run, self.watches.runs.all()):
                return Reason.WaitingForWarmStart(error.name)
            raise

    async def _over_quota(self, run: RunObject, spec: Spec, summary: Summary) -> Cause | None:
        if not self.settings.quota or spec.suspend or summary.stage is Stage.FINISHED:
            return None
        if await self.ledger.call(quota.used, run.namespace) <= self.settings.quota_bytes:
            return None
        self.queue.add_within(run.uid, _QUOTA_SECONDS)
        return Reason.QuotaExceeded(self.settings.quota)

    async def _act(
        self, run: RunObject, resource: TuningRun, summary: Summary, step: Plan
    ) -> Placement:
        obstacle = None
        for job in step.delete:
            await self.api.delete(job.path)
        if step.release:
            await self.ledger.call(runners.release, run.uid, step.release)
        if step.fail:
            await self._fail(run, step.fail)
        if step.create:
            obstacle = await self._create(run, resource, summary, step.create, step.avoid)
        if step.short_of_pods and (said := await events.refusal(self.api, step.short_of_pods)):
            obstacle = Reason.PodRefused(said)
        if step.slow_to_start and (
            said := await events.kubelet_warning(self.api, step.slow_to_start)
        ):
            obstacle = Reason.ContainerNotStarted(said)
        if step.look_again:
            self.queue.add_within(run.uid, step.look_again)
        obstacle = step.placement.obstacle or obstacle
        if obstacle and obstacle.reason == Reason.Queued.name:
            obstacle = await self._missing_queue(run, resource.spec) or obstacle
        if (stuck := step.short_of_nodes) and obstacle and not is_host(resource.spec.device_kind):
            obstacle = await self._seek_nodes(run, resource.spec, summary, stuck, step) or obstacle
        return replace(step.placement, obstacle=obstacle)

    async def _keep_builders(
        self, run: RunObject, resource: TuningRun, summary: Summary, runners: Sequence[Pod]
    ) -> BuilderState:
        """Whatever befalls them only slows the run, so it is advice and never a failure."""
        settings, wanted, refused = kept_image.settings_for(summary, self.settings), None, None
        if builders.are_wanted(resource.spec, summary.stage, runners):
            wanted = builders.builder_job(resource, settings)
        jobs = [job for job in self.watches.jobs.of(run) if job.is_builder]
        kept = [job for job in jobs if wanted and job.name == wanted["metadata"]["name"]]
        kept = [job for job in kept if not builders.is_due_again(job, self.clock())]
        for job in jobs:
            if job not in kept:
                await self.api.delete(job.path)
        if wanted and not kept:
            try:
                path = f"/apis/batch/v1/namespaces/{run.namespace}/jobs"
                self.watches.jobs.put(await self.api.create(path, wanted))
            except ApiError as error:
                self.queue.add_within(run.uid, _QUOTA_SECONDS)
                refused = f"spec.builders: {error}" if error.status not in (0, 409) else None
        pods = self.watches.pods.of(run)
        if kept and not (kept[0].suspended or any(pod.job_uid == kept[0].uid for pod in pods)):
            refused = await events.refusal(self.api, kept[0])
        return builders.state(resource.spec, settings, kept, pods, refused)

    async def _missing_queue(self, run: RunObject, spec: Spec) -> Cause | None:
        if (name := kueue.queue_of(spec)) and await self.queues.is_missing(run.namespace, name):
            self.queue.add_within(run.uid, kueue.RECHECK_SECONDS)
            return Reason.NoSuchQueue(name)
        return None

    async def _seek_nodes(
        self, run: RunObject, spec: Spec, summary: Summary, job: Job, step: Plan
    ) -> Cause | None:
        """Returns a better account than the scheduler's, if the nodes' labels give one."""
        nodes = await self.nodes.read(max_age=_NODES_SECONDS)
        selector = self.settings.runner_defaults.node_selector | spec.runner.node_selector
        if self.settings.device_class:
            self.queue.add_within(run.uid, _NODES_SECONDS)
            return no_node.explain(nodes, {}, spec.device.model)
        cause = no_node.explain(nodes, selector, spec.device.model)
        if cause or "affinity" in str(step.placement.obstacle):
            # No watch tells of a change to a label.
            self.queue.add_within(run.uid, _NODES_SECONDS)
            pin = _pin_among(nodes, spec, summary)
            if not (cause or step.placement.running) and pin.digest != job.pin:
                # As when a node has come that spells the model in a way that was not foreseen.
                await self.api.delete(job.path)
        return cause

    async def _pin(self, resource: TuningRun, summary: Summary) -> affinity.Pin:
        spec = resource.spec
        if (kind := self.settings.device_class) and not is_host(spec.device_kind):
            model = spec.device.model or next((each.model for each in summary.devices), None)
            return affinity.Pin(claim=device_claims.template(resource, kind, model))
        if is_host(spec.device_kind) or not (spec.device.model or summary.devices):
            return affinity.Pin()
        return _pin_among(await self.nodes.read(max_age=1), spec, summary)

    async def _create(
        self,
        run: RunObject,
        resource: TuningRun,
        summary: Summary,
        order: Order,
        avoid: frozenset[str],
    ) -> Cause | None:
        """Returns what stands in the way."""
        account = resource.spec.runner.service_account_name
        if account and account not in self.settings.service_accounts:
            text = (
                f"spec.runner.serviceAccountName: {account} is not among the chart's "
                "allowedServiceAccounts; remove it, or have an administrator add it there"
            )
            await self._fail(run, Reason.InvalidSpec(text))
            return None
        path = f"/apis/batch/v1/namespaces/{run.namespace}/jobs"
        pin = await self._pin(resource, summary)
        if pin.claim and (refused := await self._create_claim_template(run, pin.claim)):
            return refused
        settings = kept_image.settings_for(summary, self.settings)
        try:
            job = await self.api.create(path, runner_job(resource, order, settings, pin, avoid))
        except ApiError as error:
            # An admission policy or webhook refuses with the codes of a malformed object.
            denied = error.status == 403 or bool(re.search("denied (the )?request", str(error)))
            if error.status in (400, 422) and not denied:
                await self._fail(run, Reason.InvalidSpec(f"spec.runner: {error}"))
                return None
            # A webhook that can't be reached is an internal error.
            denied = denied or error.status >= 500
            if not denied and error.status != 409:
                raise
            self.queue.add_within(run.uid, _WAITING_SECONDS)
            return Reason.PodRefused(str(error)) if denied else None
        self.watches.jobs.put(job)
        # The next pass would say so too, at the cost of another write.
        return Reason.Queued(queue) if (queue := kueue.queue_of(resource.spec)) else None

    async def _create_claim_template(self, run: RunObject, body: Object) -> Cause | None:
        path = f"{device_claims.API}/namespaces/{run.namespace}/resourceclaimtemplates"
        try:
            await self.api.create(path, body)
        except ApiError as error:
            if not error.status:
                raise
            if error.status != 409:
                self.queue.add_within(run.uid, _WAITING_SECONDS)
                return Reason.PodRefused(
                    f"Its claim on a GPU needs Kubernetes 1.34: {error}"
                    if error.status == 404
                    else str(error)
                )
        return None

    async def _fail(self, run: RunObject, cause: Cause) -> None:
        await self.ledger.call(runs.fail, run.uid, cause)
        self.queue.add(run.uid)

    async def _refuse(self, run: RunObject, cause: Cause, now: datetime) -> Status:
        """What the run found before its spec went wrong stays in its status."""
        for job in self.watches.jobs.of(run):
            await self.api.delete(job.path)
        failed = outline(run.generation, Placement(0), run.status, now, failure=cause)
        changed = {field: getattr(failed, field) for field in failed.model_fields_set}
        ended = failed.condition("Failed")
        changed["completion_time"] = ended and ended.last_transition_time
        return (run.status or failed).model_copy(update=changed)
