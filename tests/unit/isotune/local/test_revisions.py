"""When a local run goes on, and what a new revision says."""

from contextlib import closing

import pytest

from isotune.ledger import claims, runners, runs, trials
from isotune.ledger.runners import Identity
from isotune.local.store import LocalStore
from isotune.protocol.messages import Announcement, ClaimRequest, Definition, Empty, Report, Stage
from isotune.protocol.provenance import Provenance
from isotune.schema.run import TuningRun
from isotune.schema.trial import Device
from isotune.space.configurations import Configurations
from tests.support.runs import result, scripted

FIRST = Provenance(tools={"cc": "12"}, files={"/src/a.h": "1"})


class Home:
    def __init__(self, store):
        self.store, self.runners = store, 0

    def run(self, x=None, constraints=(), now=FIRST, budget=99, more=(), **spec):
        """Tries all that is left of a space of x. Returns the revision, and what was said."""
        parameters = [{"name": "x"} | (x or {"values": [2, 4]}), *more]
        space = {"parameters": parameters, "constraints": [*constraints]}
        run = TuningRun.model_validate(scripted("a", budget, space=space, **spec))
        definition, said = Definition.of(run.spec, run.spec.files, "cpu"), []
        with self.store.hold(run, definition, lambda *_: now, said.append, fresh=False) as revision:
            self.uid, self.before = revision.uid, self.store.summary(revision)
            if self.before.stage is not Stage.FINISHED:
                self._work(now)
            self.after = self.store.summary(revision)
        return revision.number, " ".join(said)

    def _work(self, now):
        self.runners += 1
        do, who = self.store.ledger.do, Identity(self.uid, str(self.runners))
        space = Configurations(do(runners.register, who, Empty()).definition.space)
        device = Device(id="d", kind="cpu", model="model")
        ready = Announcement(device=device, node="n", checked_against="Nothing", provenance=now)
        assert not do(runners.announce, who, ready).refusal
        rest = [space.points.decode(row) for block in space.points.walk() for row in block]
        self.default = space.default()
        for offer in (self.default, *map(space.candidate, rest)):
            for each in do(
                claims.claim, who, ClaimRequest(offers=[offer], window=1, cursor=0)
            ).held:
                do(trials.report, who, Report(key=each.key, result=result(each.parameters["x"])))
        do(claims.claim, who, ClaimRequest(window=1, cursor=0, exhausted=True))


@pytest.fixture
def home(tmp_path):
    with closing(LocalStore(tmp_path)) as store:
        yield Home(store)


@pytest.mark.parametrize(
    ("x", "constraints", "total"),
    [
        ({"values": [2, 4, 6, 8]}, ["x < 5 or x > 7"], 3),
        ({"values": [2, 4, 6]}, [], 3),
        ({"values": [1, 4, 2]}, [], 3),
        ({"values": [1, 2, 4], "default": 2}, [], 3),
        ({"min": 0, "max": 5}, [], 6),
    ],
)
def test_a_space_that_grows_keeps_its_trials_and_its_default(home, x, constraints, total):
    home.run({"values": [2, 4, 6]}, ["x < 5"])
    number, said = home.run(x, constraints)
    assert (number, home.before.total, home.after.total) == (1, 2, total)
    assert (home.after.ending.name, "keeps its trials" in said) == ("SpaceExhausted", True)
    assert home.default.parameters == home.after.default.parameters == {"x": 2}
    assert home.run(x, constraints) == (1, "")
    assert home.before.stage is Stage.FINISHED


def test_a_grown_space_waits_for_a_larger_budget(home):
    home.run(budget=2)
    home.run({"values": [2, 4, 1]}, budget=2)
    assert (home.before.stage, home.before.ending.name) == (Stage.FINISHED, "BudgetSpent")
    assert home.run({"values": [2, 4, 1]}, budget=3)[0] == 1
    assert (home.after.total, home.after.best.parameters) == (3, {"x": 1})


def test_a_new_value_may_bring_its_own_program(home):
    home.run()
    more = FIRST.model_copy(update={"files": FIRST.files | {"/src/bench-8": "1"}})
    assert home.run({"values": [2, 4, 8]}, now=more)[0] == 1
    assert "/src/bench-8 is gone" in home.run({"values": [2, 4, 8]})[1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": {"values": [2, 8]}}, "spec.space no longer holds trial 2 (x=4)"),
        ({"constraints": ["x < 3"]}, "spec.space no longer holds trial 2 (x=4)"),
        ({"x": {"values": [2, 4], "default": 4}}, "the default of x in spec.space has changed"),
        ({"x": {"values": [2, 4, 0.5]}}, "the type of x in spec.space has changed"),
        ({"x": {"values": [2, 4], "define": False}}, "the define of x in spec.space has changed"),
        ({"more": [{"name": "y", "values": [1]}]}, "spec.space has gained y"),
        ({"files": {"loss.sh": "", "b": ""}}, "b is new; loss.sh has changed"),
        ({"objective": {"metric": "gain"}, "budget": 5}, "spec.objective.metric has changed"),
        ({"runner": {"env": [{"name": "A", "value": "b"}]}}, "spec.runner.env has changed"),
        ({"now": Provenance(tools={"cc": "13"}, files=FIRST.files)}, "cc was 12 and is now 13"),
        (
            {
                "x": {"values": [2, 4, 8]},
                "now": FIRST.model_copy(update={"files": {"/src/a.h": ""}}),
            },
            "/src/a.h has changed",
        ),
    ],
)
def test_a_new_revision_says_what_changed(home, change, words):
    home.run()
    first, stored = home.uid, home.store.ledger.do(runs.definition, home.uid)
    assert home.run(**change) == (2, f"a@2 is a new revision, because {words}.")
    assert (home.before.total, home.store.ledger.do(runs.definition, first)) == (0, stored)


@pytest.mark.parametrize("budget", [1, 2])
def test_a_run_with_no_record_says_so_and_gets_one_even_if_it_has_finished(home, budget):
    home.run(budget=1, now=None)
    number, said = home.run(budget=budget)
    assert (number, home.after.total, "without a record" in said) == (1, budget, True)
    assert home.run(budget=budget) == (1, "")
    assert home.run(budget=budget, now=Provenance())[0] == 2
