"""Small builders of manifests, and a ledger to put them in."""

from datetime import UTC, datetime
from pathlib import Path

from isotune.ledger import claims, crashes, finals, runners, runs, trials
from isotune.ledger.database import Ledger
from isotune.ledger.runners import Identity
from isotune.ledger.summary import summarize
from isotune.protocol.messages import (
    Announcement,
    ClaimRequest,
    Definition,
    Empty,
    FinalsReport,
    Marks,
    Report,
)
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun
from isotune.schema.trial import Candidate, Device, Isolation, Outcome, Result, Standing

REPOSITORY = Path(__file__).parents[2]
UID = "0b5e55ed-0000-4000-8000-000000000001"
COMMAND = {"command": {"args": ["true"]}}
LOSS_SCRIPT = """sleep 0.1; echo '{"loss": '$1'}'\n"""
START = datetime(2026, 1, 1, tzinfo=UTC)


def manifest(name="matmul", size=64, **spec):
    workload = {"tvm": {"operator": "matmul", "shapes": [[size, size], [size, size]]}}
    return {
        "apiVersion": "isotune.dev/v1alpha1",
        "kind": "TuningRun",
        "metadata": {"name": name},
        # A loaded machine must not fail a test that is not about isolation.
        "spec": {"workload": workload, "isolation": {"policy": "Report"}} | spec,
    }


def scripted(name, budget, **spec):
    """The cheapest run that holds a GPU: each trial's loss is what `loss.sh` prints."""
    parts = {
        "workload": {"command": {"args": ["sh", "loss.sh", "{x}"]}},
        "files": {"loss.sh": LOSS_SCRIPT},
        "space": {"parameters": [{"name": "x", "min": 1, "max": 100_000}]},
        "objective": {"metric": "loss"},
        "measurement": {"requireDevice": False, "prune": False},
        "search": {"maxTrials": budget, "strategy": "grid"},
    }
    return manifest(name, **parts | spec)


def tuning_run(name="matmul", generation=1, uid=UID, **spec):
    metadata = {"name": name, "uid": uid, "generation": generation}
    return TuningRun.model_validate(manifest(**spec) | {"metadata": metadata})


def result(value, message="it broke", outcome=None, isolation=None, **more):
    """Measured, unless the value is None."""
    isolation = isolation or Isolation(verdict="Unverified")
    if value is None:
        return Result(outcome=outcome or Outcome.BUILD_FAILED, message=message, isolation=isolation)
    return Result(outcome=outcome or Outcome.MEASURED, value=value, isolation=isolation, **more)


class Scene:
    """One run in a real ledger, with a clock that moves only when it is told to.

    `place` is a database's URL, or a folder for SQLite.
    """

    def __init__(self, place, budget=10, count=1, search=None, finalists=0, **spec):
        self.now = START.timestamp()
        self.url = f"sqlite:///{place}/ledger.db" if isinstance(place, Path) else place
        self.ledger = Ledger(self.url, lambda: self.now)
        search = {"maxTrials": budget} | (search or {})
        spec = {"measurement": {"finalists": finalists}} | spec
        self.run = tuning_run(search=search, device={"count": count}, **spec)
        definition = Definition.of(self.run.spec, self.run.spec.files, "cpu")
        self.ledger.do(runs.create, self.run, definition)

    def revise(self, budget=10, count=1, **spec):
        generation = self.run.metadata.generation + 1
        self.run = tuning_run(
            generation=generation, search={"maxTrials": budget}, device={"count": count}, **spec
        )
        self.ledger.do(runs.revise, self.run)

    def join(self, name, model="model", device=None, **more):
        who = Identity(UID, name, pod=name)
        self.ledger.do(runners.register, who, Empty())
        held = Device(id=device or f"device-{name}", kind="cpu", model=model)
        announcement = Announcement(device=held, node="node", checked_against="NumPy", **more)
        self.ledger.do(runners.announce, who, announcement)
        return who

    def claim(self, who, keys=(), window=100, cursor=0, parameters=None, **more):
        offers = [
            Candidate(
                key=key,
                parameters=parameters or {},
                recipe=f"how {key}",
                default=key == "default",
                baseline=key == "baseline",
            )
            for key in keys
        ]
        request = ClaimRequest(offers=offers, window=window, cursor=cursor, **more)
        return self.ledger.do(claims.claim, who, request)

    def mark(self, who, *keys):
        self.ledger.do(crashes.mark, who, Marks(keys=list(keys)))

    def die(self, who):
        return self.ledger.do(
            crashes.record_crash, UID, who.runner, Reason.RunnersFailed("exit code 137")
        )

    def report(self, who, key, value=1.0, **failure):
        report = Report(key=key, result=result(value, **failure))
        return self.ledger.do(trials.report, who, report).number

    def try_out(self, who, key, value=1.0, parameters=None, **failure):
        self.claim(who, [key], parameters=parameters)
        return self.report(who, key, value, **failure)

    def report_finals(self, who, lineup, tied=(), **results):
        """Each result is a `Result`, or what `result` takes."""
        standings = [
            Standing(
                key=key,
                result=found if isinstance(found, Result) else result(found),
                tied_with_best=key in tied,
            )
            for key, found in results.items()
        ]
        self.ledger.do(finals.report, who, FinalsReport(number=lineup.number, standings=standings))

    def summary(self):
        return self.ledger.do(summarize, UID)

    def trials(self):
        return list(trials.read(self.ledger, UID))
