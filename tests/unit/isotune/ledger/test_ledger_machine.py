"""The ledger against a model of it, under any order of claims, reports, revisions and deaths."""

import itertools
from collections import Counter

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from isotune.ledger import quota, runners, runs
from isotune.ledger.database import Refused
from isotune.ledger.finals import MOST_DEATHS
from isotune.ledger.runners import LEASE_SECONDS
from isotune.protocol.messages import Definition, Departure, Stage
from tests.support.runs import Scene, tuning_run

KEYS = st.lists(st.sampled_from("abcdefghijkl"), min_size=1, max_size=4)
VALUES = st.sampled_from([1.0, 2.0, 3.0, 4.0, None])
PICK = st.integers(0, 11)


def pick(things, index):
    return list(things)[index % len(things)]


class Machine(RuleBasedStateMachine):
    def __init__(self, scene):
        super().__init__()
        self.scene, self.names = scene, map(str, itertools.count())
        self.leases = {}  # Of each runner that has not ended.
        self.holders = {}  # Of each open claim.
        self.begun = {}  # What each runner has been given, and may report however late.
        self.marks, self.deaths = {}, Counter()
        self.numbers, self.values = {}, {}
        self.lineups, self.finals_holder, self.finals_deaths = {}, None, 0

    @initialize(budget=st.integers(1, 6), count=st.integers(1, 3), finalists=st.integers(0, 2))
    def create(self, budget, count, finalists):
        self.budget, self.count, self.spec = budget, count, {"finalists": finalists}
        search, device = {"maxTrials": budget}, {"count": count}
        self.scene.run = run = tuning_run(search=search, device=device, measurement=self.spec)
        self.scene.ledger.do(quota.delete_run, run.metadata.uid)
        self.scene.ledger.do(runs.create, run, Definition.of(run.spec, {}, "cpu"))
        for _ in range(2):
            self.join()

    def join(self):
        who = self.scene.join(next(self.names))
        self.leases[who], self.begun[who] = self.scene.now + LEASE_SECONDS, set()
        return who

    def is_live(self, who):
        return self.leases.get(who, 0) > self.scene.now

    def ask(self, who, keys=(), window=4):
        reply = self.scene.claim(who, keys, window)
        self.leases[who] = self.scene.now + LEASE_SECONDS
        assert {key for key, by in self.holders.items() if by == who} <= {c.key for c in reply.held}
        for candidate in reply.held:
            holder = self.holders.get(candidate.key)
            assert holder == who or not self.is_live(holder), "taken from a live runner"
            assert candidate.key not in self.values, "tried twice"
            assert candidate.suspect == bool(self.deaths[candidate.key])
            assert candidate.recipe == f"how {candidate.key}"
            assert self.numbers.setdefault(candidate.key, candidate.number) == candidate.number
            self.holders[candidate.key] = who
            self.begun[who].add(candidate.key)
        assert all(key in self.values or self.holders[key] != who for key in reply.duplicates)
        if reply.lineup:
            assert self.finals_holder == who or not self.is_live(self.finals_holder)
            assert (len(self.values), self.holders) == (self.budget, {})
            assert all(self.values[each.key] for each in reply.lineup.candidates)
            self.finals_holder, self.lineups[who] = who, reply.lineup
        return reply

    def tell(self, who, key, value):
        assert self.scene.report(who, key, value) == self.numbers[key]
        self.values.setdefault(key, value)
        self.holders.pop(key, None)

    @rule(runner=PICK, keys=KEYS, window=st.integers(1, 4))
    def claim(self, runner, keys, window):
        who = pick(self.leases, runner)
        held = self.ask(who, keys, window).held
        assert self.ask(who, keys, window).held == sorted(held, key=lambda each: each.number)

    @rule(runner=PICK, keys=KEYS, value=VALUES)
    def claim_and_report(self, runner, keys, value):
        for candidate in self.ask(who := pick(self.leases, runner), keys).held:
            self.tell(who, candidate.key, value)

    @rule(runner=PICK, which=PICK, value=VALUES)
    def report_late_or_again(self, runner, which, value):
        if keys := sorted(self.begun[who := pick(self.leases, runner)]):
            self.tell(who, pick(keys, which), value)
        else:
            with pytest.raises(Refused):
                self.scene.report(who, "unclaimed")

    @precondition(lambda self: self.lineups)
    @rule(runner=PICK, value=VALUES)
    def report_finals(self, runner, value):
        who, lineup = pick(self.lineups.items(), runner)
        self.scene.report_finals(who, lineup, **{each.key: value for each in lineup.candidates})
        if self.scene.summary().stage is Stage.FINISHED:
            self.finals_holder = None

    @rule(runner=PICK, how=st.sampled_from(["dies", "dies", "is evicted", "leaves"]), keys=KEYS)
    def end_with_a_candidate_on_the_device(self, runner, how, keys):
        who = pick(self.leases, runner)
        marked = [each.key for each in self.ask(who, keys).held[:1]]
        self.scene.mark(who, *marked)
        if how == "dies":
            assert self.scene.die(who) == (bool(marked) or self.finals_holder == who)
            assert not self.scene.die(who)
            self.deaths.update(marked)
            self.finals_deaths += self.finals_holder == who
            for key in marked:
                if self.deaths[key] == 2:
                    self.values[key] = None
                    del self.holders[key]
        elif how == "leaves":
            self.scene.ledger.do(runners.leave, who, Departure())
        else:
            self.scene.ledger.do(runners.release, who.run, [who.runner])
        del self.leases[who]
        self.join()

    @rule(seconds=st.sampled_from([1, LEASE_SECONDS - 1, LEASE_SECONDS + 1]), down=st.booleans())
    def time_passes(self, seconds, down):
        self.scene.now += seconds
        if down:
            self.scene.ledger.do(runners.renew_all)
            self.leases = dict.fromkeys(self.leases, self.scene.now + LEASE_SECONDS)

    @rule(more=st.integers(0, 2), count=st.integers(1, 3))
    def revise(self, more, count):
        self.budget, self.count = self.budget + more, count
        self.scene.revise(self.budget, count, measurement=self.spec)
        if more:
            self.finals_holder, self.finals_deaths = None, 0

    @invariant()
    def a_namespace_is_charged_for_what_its_runs_have_stored(self):
        [(namespace, stored, _)] = self.scene.ledger.do(quota.by_namespace)
        assert self.scene.ledger.do(quota.used, namespace) == stored

    @invariant()
    def holds_exactly_what_it_acknowledged(self):
        found, summary = self.scene.trials(), self.scene.summary()
        expected = sorted((self.numbers[key], key, value) for key, value in self.values.items())
        assert [(each.number, each.key, each.value) for each in found] == expected
        assert summary.total == len(found) <= self.budget - len(self.holders)
        assert summary.by_outcome == Counter(each.outcome.value for each in found)
        assert sum(each.trials for each in summary.devices) == len(found)
        if summary.stage in (Stage.FINALS, Stage.FINISHED):
            assert len(found) == self.budget
        elif values := [value for value in self.values.values() if value]:
            assert summary.best.value == min(values)
        assert self.finals_deaths < MOST_DEATHS or summary.stage is Stage.FINISHED

    def teardown(self):
        """Whatever has happened, one sound runner brings the run to its end."""
        if not self.leases:
            return
        self.scene.now += LEASE_SECONDS + 1
        who = self.join()
        for turn in range(self.budget + 2):
            reply = self.ask(who, [f"new {turn} {each}" for each in range(4)])
            if reply.stage is Stage.FINISHED:
                break
            for candidate in reply.held:
                self.tell(who, candidate.key, 5.0)
            if lineup := reply.lineup:
                self.scene.report_finals(who, lineup, **{c.key: 1.0 for c in lineup.candidates})
        assert self.scene.summary().stage is Stage.FINISHED
        assert [each.number for each in self.scene.trials()] == list(range(1, self.budget + 1))


def test_the_ledger_follows_its_model(database):
    scene = Scene(database)
    how = settings(
        max_examples=15,
        stateful_step_count=25,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(1)(lambda: Machine(scene)), settings=how)
