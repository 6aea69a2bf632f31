import asyncio
from itertools import chain, count, cycle, repeat

import pytest

from isotune.protocol.messages import Definition, Observation, Sampling
from isotune.schema.trial import Candidate
from isotune_runner.devices.guard import Findings
from isotune_runner.errors import CandidateError, NotExclusive
from isotune_runner.measure import warm_up
from isotune_runner.measure.first_runs import FirstRuns
from isotune_runner.measure.idle_waiter import IdleWaiter, retry_until_clean
from isotune_runner.measure.pruning import BestTime, PruneThreshold, Timed
from isotune_runner.measure.results import timed
from isotune_runner.measure.sampling import sample_until_precise
from tests.support.paper_device import STRANGER, PaperDevice
from tests.support.runs import START, tuning_run


def sample(times, device=None, allowance=60, threshold=None, prepare=None, **settings):
    device = device or PaperDevice()
    sampling = Sampling(**{"precision": 0.02, "max_samples": 100} | settings)
    timed_call = device.timed_call(times, prepare=prepare, shortest=0 if prepare else 1e-3)
    return sample_until_precise(timed_call, device, sampling, allowance, threshold, device.clock)


def trial(device, policy="Strict", look=None, waits=None):
    async def attempt():
        return sample(repeat(0.01), device)

    on_wait = (waits if waits is not None else []).append
    idle_waiter = IdleWaiter(look or device.look, 60, device.clock, device.sleep, on_wait)
    return timed(asyncio.run(retry_until_clean(attempt, policy, idle_waiter)), START, policy)


def test_a_steady_kernel_needs_only_the_samples_of_an_interval():
    assert sample(repeat(0.002), device := PaperDevice()).samples == [0.002] * 6
    assert device.batches == [1] * 6


@pytest.mark.parametrize("first", [2e-6, 0.005])
def test_a_short_kernel_is_batched_even_if_its_first_run_is_slow(first):
    timing = sample(chain([first], repeat(2e-6)), device := PaperDevice())
    assert timing.samples == pytest.approx([2e-6] * 6)
    assert 500 <= device.batches[-1] <= 1000


def test_with_a_cold_cache_each_run_has_its_own_flush():
    device, flushes = PaperDevice(), []
    sample(repeat(2e-6), device, prepare=lambda: flushes.append(len(device.batches)))
    assert (flushes, device.batches) == ([0, 1, 2, 3, 4, 5], [1] * 6)


def test_a_noisy_kernel_stops_at_the_cap_or_after_a_second():
    assert len(sample(cycle([0.002, 0.004]), max_samples=30).samples) == 30
    assert len(sample(cycle([0.1, 0.15])).samples) == 9


def test_a_slow_kernel_is_not_sampled_into_its_timeout():
    timing = sample(repeat(20.0), allowance=48)
    assert (timing.samples, timing.watch.spoiled) == ([20.0], False)


def test_a_timer_that_reads_zero_gives_no_value():
    with pytest.raises(CandidateError, match="saw no work"):
        sample(repeat(0.0))


def test_samples_count_once_they_have_stopped_falling():
    assert sample(chain([0.009, 0.005, 0.003], repeat(0.002))).samples == [0.002] * 6


def test_a_warm_up_of_a_given_length_outlasts_a_plateau():
    timing = sample(chain(repeat(0.01, 49), repeat(0.002)), warmup=0.5)
    assert timing.samples == [0.002] * 6


def test_a_kernel_timed_from_idle_agrees_with_itself_timed_last():
    device = PaperDevice()
    # Its clock rises for two seconds, too slowly for neighbouring samples to differ.
    times = (0.002 * max(1.0, 1.4 - device.now / 5) for _ in count())
    warm_up.wake(device.timed_call(times), on_host=False, allowance=15, clock=device.clock)
    first = sample(times, device).samples
    device.now += 100
    assert first == sample(times, device).samples


@pytest.mark.parametrize("stretch", [0, 0.025])
def test_disturbed_samples_are_taken_again(stretch):
    device = PaperDevice(lambda now: 0.015 < now < 0.1, stretch)
    result = trial(device)
    assert (result.samples, result.isolation.verdict) == ([0.01] * 6, "Clean")
    assert result.isolation.evidence["droppedSamples"] >= 4
    assert result.isolation.evidence["seen"] == STRANGER


def test_a_costly_guard_is_asked_once_for_many_samples():
    sample(repeat(0.002), device := PaperDevice(stretch=0.1))
    assert (device.polls, len(device.batches)) == (1, 6)


def test_strict_waits_for_a_stranger_to_leave_and_says_so():
    result = trial(PaperDevice(lambda now: now < 30), waits=(waits := []))
    assert (result.outcome, result.value, result.isolation.verdict) == ("Measured", 0.01, "Clean")
    assert 29 < result.isolation.evidence["waitedSeconds"] < 31
    assert (waits[0], waits[-1]) == (STRANGER, None)


def test_strict_gives_up_a_device_that_stays_busy():
    with pytest.raises(NotExclusive, match=STRANGER):
        trial(device := PaperDevice(lambda now: True))
    assert 60 < device.now < 62


def test_a_trial_is_disturbed_if_every_attempt_is_though_the_device_looks_quiet():
    result = trial(PaperDevice(lambda now: True), look=PaperDevice().look)
    assert (result.outcome, result.value) == ("Disturbed", None)
    assert (result.isolation.verdict, result.isolation.reason) == ("Disturbed", STRANGER)


def test_report_counts_a_disturbed_timing_without_waiting():
    result = trial(device := PaperDevice(lambda now: True), "Report")
    assert (result.outcome, result.value) == ("Measured", 0.02)
    assert result.isolation.verdict == "Disturbed"
    assert device.now < 1


@pytest.mark.parametrize(
    ("findings", "verdict"),
    [(Findings(unverified="why"), "Unverified"), (Findings(caveat="why"), "Clean")],
)
def test_what_the_guard_says_against_itself_labels_real_numbers(findings, verdict):
    result = trial(PaperDevice(findings=findings))
    assert (result.value, result.isolation.verdict, result.isolation.reason) == (
        0.01,
        verdict,
        "why",
    )


@pytest.mark.parametrize(("ratio", "samples"), [(1.06, 1), (1.03, 2), (1.015, 3), (1.005, None)])
def test_on_a_gpu_the_margin_narrows_with_each_sample(ratio, samples):
    timing = sample(
        repeat(0.01 * ratio),
        PaperDevice(stretch=0.1),
        threshold=PruneThreshold([Timed(0.01)], False, 0.001),
    )
    assert (timing.pruned, len(timing.samples)) == (bool(samples), samples or 6)


@pytest.mark.parametrize(("best_now", "pruned"), [(0.01, True), (0.0135, False), (None, False)])
def test_on_a_cpu_a_close_call_needs_the_best_timed_again(best_now, pruned):
    threshold = PruneThreshold([Timed(0.01)], True, 0.02, best_now and (lambda: best_now))
    assert sample(repeat(0.014), threshold=threshold).pruned == pruned


@pytest.mark.parametrize(
    ("microseconds", "pruned"),
    [([400], False), ([400, 260], False), ([400, 260, 262], True), ([3000], True)],
)
def test_on_a_cpu_a_short_kernel_is_spared_until_its_times_stop_falling(microseconds, pruned):
    threshold = PruneThreshold([Timed(70e-6)], True, 0.02)
    assert threshold.rules_out([1e-6 * each for each in microseconds]) == pruned


def test_a_disturbed_sample_prunes_nothing():
    device = PaperDevice(lambda now: now < 0.05)
    assert not sample(
        repeat(0.01), device, threshold=PruneThreshold([Timed(0.01)], False, 0.02)
    ).pruned


@pytest.mark.parametrize(
    ("spec", "to_beat"),
    [
        ({}, 2.0),
        ({"measurement": {"prune": False}}, None),
        ({"objective": {"goal": "maximize"}}, None),
        ({"objective": {"metric": "m"}, "metrics": [{"name": "m", "expression": "time"}]}, None),
    ],
)
def test_who_may_be_pruned_and_by_whom(spec, to_beat):
    best = BestTime(Definition.of(tuning_run(**spec).spec, {}, "cpu"))
    plain, baseline = Candidate(key="a"), Candidate(key="b", baseline=True)
    told = [(plain, 3.0), (baseline, 1.0), (plain, 2.0), (Candidate(key="failed"), None)]
    best.tell([Observation(arrival=1, candidate=each, value=value) for each, value in told])
    assert [each.seconds for each in best.to_beat(plain)] == ([to_beat] if to_beat else [])
    assert best.to_beat(baseline) == best.to_beat(Candidate(key="c", default=True)) == ()


@pytest.mark.parametrize(("on_host", "limit"), [(False, 0.13), (True, 0.32)])
def test_a_first_run_has_an_allowance_beyond_its_ratio(on_host, limit):
    threshold = PruneThreshold([Timed(0.1)], on_host, 0.01)
    assert not threshold.rules_out_first_run(limit - 0.001, 0.02)
    assert threshold.rules_out_first_run(limit + 0.001, 0.02)


@pytest.mark.parametrize(
    ("costs", "allowance"),
    [
        ([0.0] * 4, 0.02),
        ([0.0] * 5, 1e-4),
        ([0.003, *[0.0] * 15], 0.006),
        ([0.003, *[0.0] * 16], 1e-4),
        ([0.5] * 5, 0.02),
    ],
)
def test_the_allowance_is_twice_what_first_runs_have_lately_cost(costs, allowance):
    first_runs = FirstRuns(on_host=False)
    for cost in costs:
        first_runs.note(1 + cost, 1)
    assert first_runs.allowance() == pytest.approx(allowance)


def test_one_fast_sample_spares_a_candidate_only_until_its_interval_leaves_that_out():
    timing = sample(
        chain([0.01], cycle([0.012, 0.013])), threshold=PruneThreshold([Timed(0.01)], False, 0.02)
    )
    assert (timing.pruned, len(timing.samples)) == (True, 9)


@pytest.mark.parametrize(
    ("then", "now", "ratio", "pruned", "doubted"),
    [
        (1.0, 0.5, 1.8, False, True),
        (1.0, 0.5, 2.2, True, False),
        (0.5, 0.5, 1.1, True, False),
        (0.5, 1.0, 0.9, False, False),
    ],
)
def test_a_candidate_does_not_pay_for_the_gpus_slowing_down(then, now, ratio, pruned, doubted):
    device = PaperDevice(stretch=0.1, findings=Findings(speed=now))
    timing = sample(
        repeat(0.01 * ratio), device, threshold=PruneThreshold([Timed(0.01, then)], False, 0.02)
    )
    assert timing.pruned == pruned
    assert ("had slowed down" in timing.watch.isolation().reason) == doubted


def test_another_runners_best_may_have_been_timed_at_full_speed():
    best, plain = BestTime(Definition.of(tuning_run().spec, {}, "cuda")), Candidate(key="a")
    best.tell([Observation(arrival=1, candidate=plain, value=1.0)])
    assert PruneThreshold(best.to_beat(plain), False, 0.02, speed=0.5).best == 2.0
    best.note(plain, Timed(1.5, speed=0.5))
    assert PruneThreshold(best.to_beat(plain), False, 0.02, speed=0.5).best == 1.5
