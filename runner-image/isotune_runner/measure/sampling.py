"""Takes guarded samples of a candidate until its median is known well enough."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from isotune.protocol.messages import Sampling
from isotune_runner.devices.guard import Guard
from isotune_runner.measure import warm_up
from isotune_runner.measure.pruning import PruneThreshold
from isotune_runner.measure.statistics import FEWEST_FOR_AN_INTERVAL, estimate
from isotune_runner.measure.timed_call import TimedCall
from isotune_runner.measure.timing import GuardReport, Timing

_FEWEST_SURVIVORS = 5
# After this long, a candidate gets only the samples that an interval needs.
ENOUGH_SECONDS = 1.0
# An attempt is given up after so many disturbed stretches in a row, lasting at least so long.
_HOPELESS_RUN, _HOPELESS_SECONDS = 4, 0.25
# The same for a whole attempt, in which a clean sample comes now and then.
_MOST_DISTURBED, _LONGEST_DISTURBED = 20, 2.0
_SLOWED = "the GPU had slowed down since the best was timed, by more than a candidate lost by"


@dataclass(frozen=True)
class _Rule:
    """When to stop."""

    sampling: Sampling
    allowance: float
    enough: float
    clock: Callable[[], float]
    start: float

    def spent(self) -> float:
        return self.clock() - self.start

    def has_no_time_for(self, seconds: float) -> bool:
        return self.spent() + 2 * seconds > self.allowance

    def kept(self, samples: Sequence[float]) -> list[float]:
        """A warm-up of the user's own length replaces ours."""
        if self.sampling.warmup is None:
            samples = warm_up.steady(samples, self.sampling.precision)
        return list(samples[: self.sampling.max_samples])

    def is_met(self, samples: Sequence[float], step: float) -> bool:
        kept = self.kept(samples)
        if len(kept) >= self.sampling.max_samples:
            return True
        if len(kept) < FEWEST_FOR_AN_INTERVAL:
            return False
        return self.spent() > self.enough or estimate(kept, step).is_within(self.sampling.precision)


def sample_until_precise(
    timed_call: TimedCall,
    guard: Guard,
    sampling: Sampling,
    allowance: float,
    threshold: PruneThreshold | None = None,
    clock: Callable[[], float] = time.monotonic,
    enough: float = ENOUGH_SECONDS,
) -> Timing:
    """One attempt, which never waits. Starts no sample that seems likely to outlast `allowance`."""
    start = clock()
    if sampling.warmup:
        warm_up.run_for(timed_call, min(sampling.warmup, allowance / 2), clock)
    rule = _Rule(sampling, allowance - (clock() - start), enough, clock, clock())
    clean, disturbed = list[float](), list[float]()
    seen, failures, in_a_row, last_clean = "", 0, 0, clock()
    pruned = late = False
    guard.begin()
    while not late:
        taken, trouble = _stretch(timed_call, guard, rule, threshold, clean)
        if trouble:
            disturbed += taken
            seen, failures, in_a_row = trouble, failures + 1, in_a_row + 1
            if in_a_row >= _HOPELESS_RUN and clock() - last_clean > _HOPELESS_SECONDS:
                break
            if failures >= _MOST_DISTURBED and rule.spent() > _LONGEST_DISTURBED:
                break
        else:
            clean += taken
            in_a_row, last_clean = 0, clock()
            if threshold and guard.stretch:  # Only a GPU's guard knows its speed.
                threshold.speed = guard.findings().speed
            error = timed_call.ticks.error
            pruned = bool(threshold and threshold.rules_out(clean, error.margin))
            if pruned or rule.is_met(clean, error.step):
                break
        late = rule.has_no_time_for(taken[-1] * timed_call.repeats)

    # A candidate too slow for five samples is judged by those that it had time for.
    needed = 1 if pruned or late else min(_FEWEST_SURVIVORS, sampling.max_samples)
    findings, step = guard.findings(), timed_call.ticks.error.step
    if len(clean) < needed:
        samples = (clean + disturbed)[: sampling.max_samples]
        dropped = len(clean) + len(disturbed) - len(samples)
        return Timing(samples, GuardReport(findings, dropped, seen, spoiled=True), step=step)
    if threshold and not findings.caveat and threshold.may_be_beaten_by(estimate(clean).median):
        findings = replace(findings, caveat=_SLOWED)
    return Timing(rule.kept(clean), GuardReport(findings, len(disturbed), seen), pruned, step=step)


def _stretch(
    timed_call: TimedCall,
    guard: Guard,
    rule: _Rule,
    threshold: PruneThreshold | None,
    clean: list[float],
) -> tuple[list[float], str | None]:
    timed_call.get_ready()
    guard.before()
    end, taken = rule.clock() + guard.stretch, [timed_call.sample()]
    while rule.clock() < end and not (
        rule.has_no_time_for(taken[-1] * timed_call.repeats)
        or rule.is_met(clean + taken, timed_call.ticks.error.step)
        or (threshold and threshold.rules_out(clean + taken, timed_call.ticks.error.margin))
    ):
        timed_call.get_ready()
        taken.append(timed_call.sample())
    return taken, guard.after()
