"""What sharing a device did to timings, to their ranking and to throughput."""

import statistics
from collections.abc import Sequence
from itertools import combinations

from isotune.protocol.subcommands import InterferenceResults, TimingWindow
from isotune.schema.model import Model

# Candidates closer than this have no order to lose, and a smaller error misleads nobody.
_NOTABLE = 0.05
_WORTHWHILE_GAIN = 1.1


class Level(Model):
    """Timings with so many candidates at once, against the same round's timings alone."""

    at_once: int
    """1 is the control: the candidates alone for a second time."""
    error: float
    """Of a typical timing's mean, as a fraction, whatever its sign."""
    worst_error: float
    error_of_median: float
    pairs: int
    """Of candidates that clearly differ alone, counted once for each round."""
    swapped_pairs: int
    wrong_winners: int
    """Rounds in which the fastest seemed to be one that is clearly slower alone."""
    throughput: float
    """Work done in a second, where one at a time does 1."""
    times: list[float]
    """Each candidate's, in seconds."""


def levels(seen: InterferenceResults) -> list[Level]:
    alone: dict[int, list[TimingWindow]] = {}
    compared: dict[int, list[tuple[int, list[TimingWindow]]]] = {}
    for each in seen.passes:
        if each.at_once == 1 and each.round not in alone:
            alone[each.round] = each.laps
        else:
            compared.setdefault(each.at_once, []).append((each.round, each.laps))
    truth = _times([each.laps for each in seen.passes if each.at_once == 1])
    return [
        _level(at_once, [(alone[number], laps) for number, laps in compared[at_once]], truth)
        for at_once in sorted(compared)
    ]


def _level(
    at_once: int,
    rounds: Sequence[tuple[list[TimingWindow], list[TimingWindow]]],
    truth: Sequence[float],
) -> Level:
    paired = [pair for alone, shared in rounds for pair in zip(alone, shared, strict=True)]
    errors = [abs(shared.mean / alone.mean - 1) for alone, shared in paired]
    timed = [laps for _, laps in rounds]
    order = sorted(range(len(truth)), key=truth.__getitem__)
    clear = [(a, b) for a, b in combinations(order, 2) if truth[b] > truth[a] * (1 + _NOTABLE)]
    winners = [min(order, key=[lap.mean for lap in laps].__getitem__) for laps in timed]
    return Level(
        at_once=at_once,
        error=statistics.median(errors),
        worst_error=max(errors),
        error_of_median=statistics.median(abs(s.median / a.median - 1) for a, s in paired),
        pairs=len(clear) * len(timed),
        swapped_pairs=sum(laps[a].mean > laps[b].mean for laps in timed for a, b in clear),
        wrong_winners=sum((order[0], winner) in clear for winner in winners),
        throughput=at_once * statistics.fmean(shared.rate / alone.rate for alone, shared in paired),
        times=_times(timed),
    )


def _times(passes: Sequence[Sequence[TimingWindow]]) -> list[float]:
    return [statistics.median(lap.mean for lap in laps) for laps in zip(*passes, strict=True)]


def answer(found: Sequence[Level], seen: InterferenceResults) -> str:
    """To "should I time in parallel?"."""
    control, *shared = found
    if not shared:
        return f"No. Two at once did not work on this device: {seen.unfit[2]}"
    harmed = [each for each in shared if _is_harmed(each, control)]
    if seen.busy and not harmed:
        return f"Can't tell, because the device was not quiet: {seen.busy}"
    gainers = [e for e in shared if e not in harmed and e.throughput >= _WORTHWHILE_GAIN]
    if gainers and control.error <= _NOTABLE:
        best = max(gainers, key=lambda each: each.throughput)
        return (
            f"It would do little harm to these candidates. {_account(best)} isotune still times "
            "one at a time on each device; raise device.count to go faster."
        )
    if harmed:
        return f"No. {_account(harmed[0])} Time one candidate at a time on each device."
    if gainers:
        return f"Can't tell: timings differed by {control.error:.0%} even with no company."
    return f"No, as there is nothing to gain. {_account(shared[0])}"


def _is_harmed(level: Level, control: Level) -> bool:
    errs = level.error > max(_NOTABLE, 2 * control.error)
    errs_on_some = level.worst_error > max(4 * _NOTABLE, 2 * control.worst_error)
    return errs or errs_on_some or level.wrong_winners > control.wrong_winners


def _account(level: Level) -> str:
    ranking = f", {level.swapped_pairs} of {level.pairs} pairs changed places"
    ranking *= bool(level.swapped_pairs)
    return (
        f"With {level.at_once} at once a typical timing was off by {level.error:.0%} and the worst "
        f"by {level.worst_error:.0%}{ranking}, and throughput was {level.throughput:.2f}x."
    )
