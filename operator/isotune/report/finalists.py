"""The finalists and the baseline, as rows with their intervals."""

from dataclasses import dataclass

from isotune.report.digest import Digest
from isotune.report.formatting import choices
from isotune.report.redaction import Redactor
from isotune.report.scale import Scale
from isotune.schema.status import Baseline, Best, Estimate, Status
from isotune.schema.trial import Parameters, Result


@dataclass(frozen=True)
class FinalistRow:
    estimate: Estimate
    kind: str
    """best, tied, behind or baseline."""
    gap: str
    timing: Result | None
    """The result that the estimate comes from. A given baseline is not among the trials."""
    differences: list[str]


def parameters_of(best: Best, digest: Digest, censor: Redactor) -> Parameters:
    """A large status leaves parameters out, so the trial's come first."""
    trial = digest.named.get(best.trial)
    parameters: Parameters = censor.within(trial.parameters if trial else best.parameters)
    return parameters


def timing_of(estimate: Estimate, status: Status, digest: Digest) -> Result | None:
    trial = digest.named.get(estimate.trial)
    final = trial and trial.finals
    return final if status.finalists and final and final.value is not None else trial


def rows(status: Status, digest: Digest, censor: Redactor) -> list[FinalistRow]:
    if not (best := status.best):
        return []
    winning = parameters_of(best, digest, censor)

    def row(each: Best | Baseline, kind: str) -> FinalistRow:
        own = parameters_of(each, digest, censor) if isinstance(each, Best) else {}
        differences = choices({k: v for k, v in own.items() if winning.get(k) != v})
        gap = "" if kind == "best" else _gap(each.value, best.value)
        return FinalistRow(each, kind, gap, timing_of(each, status, digest), differences)

    found = [row(best, "best")]
    found += [row(f, "tied" if f.tied_with_best else "behind") for f in status.finalists[1:]]
    return found + ([row(status.baseline, "baseline")] if status.baseline else [])


def scale_of(rows: list[FinalistRow]) -> Scale:
    """A distant baseline is left off, as it would squeeze the finalists' intervals to dots."""

    def ends(some: list[FinalistRow]) -> list[float]:
        estimates = (each.estimate for each in some)
        return [v for e in estimates for v in (e.low, e.value, e.high) if v is not None]

    own, every = ends([each for each in rows if each.kind != "baseline"]), ends(rows)
    distant = len(rows) > 2 and max(every) - min(every) > 3 * (max(own) - min(own))
    return Scale.around(own if distant else every)


def _gap(value: float, best: float) -> str:
    if best <= 0 or value <= 0:
        return f"{value - best:+.4g}"
    ratio = value / best
    return f"{ratio - 1:+.1%}" if ratio < 2 else f"{float(f'{ratio:.3g}'):g}\N{MULTIPLICATION SIGN}"
