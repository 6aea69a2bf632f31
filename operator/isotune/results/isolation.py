"""The `Isolated` condition: what the guard saw over a whole run."""

from collections.abc import Sequence

from isotune.ledger import verdicts
from isotune.ledger.summary import Summary
from isotune.ledger.verdicts import VerdictCount
from isotune.results.units import counted
from isotune.schema.reasons import Cause, Reason
from isotune.schema.registry import is_host
from isotune.schema.status import Truth

_SHARED_CORES = "A pod's cores are exclusive only under the kubelet's static CPU manager."


def isolated(summary: Summary) -> tuple[Truth, Cause]:
    if any(device.is_recorded for device in summary.devices):
        return "Unknown", Reason.Replayed()
    if summary.waiting:
        return "False", Reason.WaitingForQuiet(" ".join(summary.waiting))

    retimed = [*summary.placings.finalists, *summary.placings.dropped]
    others = [summary.given, *(trial.finals for trial in retimed)]
    tallies = [*summary.verdicts, *filter(None, (verdicts.of(each) for each in others if each))]
    if summary.table and (model := summary.table.model):
        why = "" if model.isolation == "Clean" else "one is the whole model's"
        tallies.append(VerdictCount(model.isolation, True, 1, 0, why, ""))
    counting = [each for each in tallies if each.counted]
    total = sum(each.count for each in counting)
    notes = [*_dropped(tallies), *_given_up(summary)]
    if any(is_host(device.kind) and device.pod for device in summary.devices):
        notes.append(_SHARED_CORES)

    def detail(some: Sequence[VerdictCount]) -> str:
        share = f"{sum(each.count for each in some)} of {counted(total, 'timing')}"
        return " ".join([f"{share}{_because([each.reason for each in some])}.", *notes])

    if disturbed := [each for each in counting if each.verdict == "Disturbed"]:
        return "False", Reason.Disturbed(detail(disturbed))
    if unverified := [each for each in counting if each.verdict == "Unverified"]:
        return "Unknown", Reason.Unverified(detail(unverified))
    if counting:
        caveats = [f"Note: {each.reason.rstrip('.')}." for each in counting if each.reason]
        said = [f"{counted(total, 'timing')}.", *caveats[:1], *notes]
        return "True", Reason.Clean(" ".join(said))
    if tallies or summary.gave_up:
        return "False", Reason.DeviceBusy(" ".join(notes))
    return "Unknown", Reason.NothingTimed()


def _dropped(tallies: Sequence[VerdictCount]) -> list[str]:
    """What was disturbed, and so does not count."""
    whole = [each for each in tallies if not each.counted]
    partly = [t for t in tallies if t.counted and t.dropped_samples and t.verdict != "Disturbed"]
    counts = {
        "timing": sum(each.count for each in whole),
        "sample": sum(each.dropped_samples for each in partly),
    }
    what = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    seen = [*(each.seen for each in partly), *(each.reason for each in whole)]
    return [f"Dropped as disturbed: {what}{_because(seen)}."] if what else []


def _given_up(summary: Summary) -> list[str]:
    if not summary.gave_up:
        return []
    *_, latest = summary.gave_up.values()
    return [f"{counted(len(summary.gave_up), 'runner')} gave up waiting for quiet. {latest}"]


def _because(texts: Sequence[str]) -> str:
    reasons = [text for text in texts if text]
    return f" ({reasons[-1].rstrip('.')})" if reasons else ""
