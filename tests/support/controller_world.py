"""The real reconciler and ledger, with a stand-in for all that they use of Kubernetes."""

import copy
import itertools
from datetime import timedelta

from isotune.controller.cache import Cache
from isotune.controller.kueue import LocalQueues
from isotune.controller.objects import Job, Pod, RunObject
from isotune.controller.reconcile import Reconciler
from isotune.controller.settings import Settings
from isotune.ledger import claims, runners, trials
from isotune.ledger.database import Ledger
from isotune.ledger.runners import Identity
from isotune.metrics.collector import Metrics
from isotune.protocol.messages import Announcement, ClaimRequest, Empty, Report
from isotune.schema.names import RUN_UID_LABEL
from isotune.schema.runner import RunnerSettings
from isotune.schema.trial import Candidate, Device
from tests.support.runs import START, result, scripted


class World:
    """Plays the API server, the watches and the queue. A run's UID is its name."""

    def __init__(self, folder):
        self.now, self.versions = START, itertools.count(1)
        self.ledger = Ledger(f"sqlite:///{folder}/ledger.db", lambda: self.now.timestamp())
        self.runs, self.jobs, self.pods = (Cache(kind.parse, len) for kind in (RunObject, Job, Pod))
        self.bodies, self.created, self.config_map = {}, [], None
        self.trouble = self.refusal = self.again = None
        self.metrics, self.others = Metrics(int), {}
        self.install()

    def install(self, image="runner:1", **more):
        self.settings = Settings("", "system", "isotune", RunnerSettings(image=image), **more)

    async def look(self, name="a", after=0):
        self.now, self.again = self.now + timedelta(seconds=after), None
        parts = (self, self.ledger, self, self, self.metrics, self.settings, self, self)
        parts += (LocalQueues(self),)
        await Reconciler(*parts, clock=lambda: self.now)(name)
        return (run := self.runs.get(name)) and run.status

    def store(self, cache, body, **metadata):
        body["metadata"] |= {"resourceVersion": str(next(self.versions)), **metadata}
        self.bodies[body["metadata"]["uid"]] = body
        cache.put(copy.deepcopy(body))
        return copy.deepcopy(body)

    def apply(self, name="a", budget=9, namespace="team", **spec):
        body = scripted(name, budget, **spec)
        self.store(self.runs, body, uid=name, namespace=namespace, generation=1)

    def edit(self, name="a", **spec):
        body = self.bodies[name]
        body["spec"] |= spec
        self.store(self.runs, body, generation=body["metadata"]["generation"] + 1)

    def pod(self, status, name="p", node="", **metadata):
        job = self.created[-1]["metadata"]
        metadata["labels"] = {RUN_UID_LABEL: job["labels"][RUN_UID_LABEL]}
        metadata["ownerReferences"] = [{"kind": "Job", "uid": job["uid"]}]
        body = {"metadata": metadata, "spec": {"nodeName": node}, "status": status}
        self.store(self.pods, body, uid=name, name=name, namespace="team")

    def trial(self, pod="p", **announced):
        who, device = Identity("a", pod, "team", pod), Device(id=pod, kind="cpu", model="model")
        ready = Announcement(device=device, node="node", checked_against="NumPy", **announced)
        self.ledger.do(runners.register, who, Empty())
        self.ledger.do(runners.announce, who, ready)
        self.ledger.do(
            claims.claim, who, ClaimRequest(offers=[Candidate(key=pod)], window=1, cursor=0)
        )
        self.ledger.do(trials.report, who, Report(key=pod, result=result(1.0)))

    def add_within(self, _, seconds):
        self.again = min(seconds, self.again or seconds)

    def add(self, _):
        self.again = 0

    async def read(self, max_age):
        return []

    async def find(self, path):
        if "/tuningruns/" in path:
            return copy.deepcopy(self.bodies[path.rpartition("/")[2]])
        return self.config_map if "/configmaps/" in path else self.others.get(path)

    async def each(self, _, **query):
        for event in ():
            yield event

    async def create(self, path, body):
        if path.endswith("/events"):
            return body
        if self.refusal:
            raise self.refusal
        self.created.append(body)
        made = {"namespace": "team", "creationTimestamp": self.now.isoformat()}
        return self.store(self.jobs, body, uid=f"job {len(self.created)}", **made)

    async def delete(self, path):
        for job in self.jobs.all():
            if job.path == path:
                self.jobs.remove(job.uid)

    async def delete_if_unchanged(self, _, uid, version):
        self.runs.remove(uid)

    async def replace_status(self, _, uid, status):
        return self.store(self.runs, self.bodies[uid] | {"status": status})
