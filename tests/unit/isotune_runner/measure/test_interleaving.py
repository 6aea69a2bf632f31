"""The finals, over kernels whose times are drawn from a seeded generator."""

import asyncio
import math
import random
from itertools import count, cycle

import pytest

from isotune.schema.trial import Candidate, Outcome
from isotune_runner.errors import CandidateError, NotExclusive
from isotune_runner.measure import round_batch
from isotune_runner.measure.finals import FinalistFailed, hold_finals
from isotune_runner.measure.idle_waiter import IdleWaiter
from isotune_runner.measure.ranking import Ranking
from tests.support.paper_device import PaperDevice


def finals(
    seconds, device=None, policy="Strict", seed=0, falls=None, look=None, drift=0.0, **limits
):
    """Standings by key. The keys `default` and `baseline` are flagged so."""
    device, turns = device or PaperDevice(), []

    def times(key, mean):
        rng = random.Random(f"{seed} {key}")  # Its own, as each round's order is random.
        for _ in count():
            yield mean * rng.gauss(1, 0.01) * (1 + drift * math.sin(device.now))

    timed_calls = {key: device.timed_call(times(key, mean)) for key, mean in seconds.items()}

    def announce(key):
        turns.append(key)
        if key == falls and turns.count(key) > 7:
            raise FinalistFailed(key, CandidateError(Outcome.CRASHED, "it fell"))

    async def play(orders):
        return round_batch.play(orders, timed_calls, device, policy, announce, device.clock)

    def idle_waiter():
        return IdleWaiter(look or device.look, 60, device.clock, device.sleep)

    field = [Candidate(key=k, default=k == "default", baseline=k == "baseline") for k in seconds]
    held = hold_finals(field, play, policy, idle_waiter, clock=device.clock, **limits)
    return {each.key: each for each in asyncio.run(held)}, turns


def tied(standings):
    return {key for key, each in standings.items() if each.tied_with_best}


@pytest.mark.parametrize("stretch", [0, 0.1])
def test_twins_tie_and_five_percent_tells_whatever_the_drift(stretch):
    seconds = {"slower": 0.0042, "one": 0.004, "twin": 0.004, "default": 0.016}
    found = [finals(seconds, PaperDevice(stretch=stretch), seed=n, drift=0.2) for n in range(40)]
    assert sum(tied(standings) == {"one", "twin"} for standings, _ in found) >= 38


def test_each_round_has_everyone_in_a_new_order():
    _, turns = finals({"a": 0.002, "b": 0.00214, "c": 0.00216})
    rounds = [tuple(turns[start : start + 3]) for start in range(0, len(turns), 3)]
    assert len(rounds) == 10 and all(sorted(each) == ["a", "b", "c"] for each in rounds)
    assert len(set(rounds)) > 1


def test_a_loser_leaves_early_but_the_default_keeps_coming_back():
    # At the very edge of a tie, so that the first look can't decide.
    seconds = {"a": 0.004, "b": 0.0041, "loser": 0.008, "default": 0.016}
    standings, turns = finals(seconds, seed=1)
    assert len(standings["loser"].result.samples) == 6
    assert (rounds := len(standings["a"].result.samples)) > 10
    assert len(standings["default"].result.samples) == 6 + rounds // 10
    assert "default" in turns[-13:]


def test_a_default_that_is_far_behind_gets_only_an_interval():
    standings, _ = finals({"a": 0.004, "b": 0.0041, "default": 0.2}, seed=1)
    assert len(standings["default"].result.samples) == 6 < len(standings["a"].result.samples)


def test_a_ratio_that_is_sharply_known_at_the_edge_of_a_tie_ends_the_finals():
    ranking = Ranking([Candidate(key="a"), Candidate(key="b")])
    ratios = cycle([1.024, 1.028])
    while orders := ranking.orders():
        for _ in orders:
            ranking.record({"a": 1.0, "b": next(ratios)})
    assert len(ranking.samples("b")) == 10


def test_the_default_may_win_and_the_baseline_may_not():
    assert tied(finals({"a": 0.004, "default": 0.002})[0]) == {"default"}
    assert tied(finals({"a": 0.004, "baseline": 0.002})[0]) == {"a"}


def test_a_finalist_that_falls_takes_no_other_with_it():
    standings, _ = finals({"a": 0.002, "b": 0.004, "c": 0.008}, falls="a")
    assert [each.result.outcome for each in standings.values()] == ["Crashed", *["Measured"] * 2]
    assert tied(standings) == {"b"}


def test_in_a_short_run_close_finalists_get_twenty_rounds_or_their_share():
    def rounds(**limits):
        found = (finals({"a": 0.004, "b": 0.0041}, seed=n, **limits)[0] for n in range(20))
        return max(len(each["a"].result.samples) for each in found)

    assert 20 == rounds(share=0.001) < rounds(share=0.22) < rounds()


def test_slow_finalists_get_only_the_rounds_of_an_interval():
    assert len(finals({"a": 5.0, "b": 5.1})[0]["a"].result.samples) == 6


@pytest.mark.parametrize("stretch", [0, 0.01])
def test_no_disturbed_sample_counts_under_strict(stretch):
    device = PaperDevice(lambda now: 0.02 < now < 5, stretch)
    result = finals({"a": 0.002, "b": 0.002}, device)[0]["a"].result
    assert max(result.samples) < 0.0022
    assert result.isolation.verdict == "Clean" and result.isolation.evidence["waitedSeconds"] > 4


def test_a_device_that_is_never_quiet():
    def outcome(**settings):
        result = finals({"a": 0.002}, PaperDevice(lambda now: True), **settings)[0]["a"].result
        return result.outcome, result.isolation.verdict

    with pytest.raises(NotExclusive):
        outcome()
    assert outcome(policy="Report") == ("Measured", "Disturbed")
    assert outcome(look=PaperDevice().look) == ("Disturbed", "Disturbed")
