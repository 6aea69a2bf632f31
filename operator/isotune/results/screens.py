"""Runs and trials, as text for a terminal. Users' text is never read as markup or as controls."""

import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from isotune.results.units import (
    counted,
    duration_text,
    parameters_text,
    significant,
    table_text,
    value_text,
)
from isotune.results.whole_model import latencies
from isotune.schema.names import REVISION_ANNOTATION
from isotune.schema.objective import TIME
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun
from isotune.schema.status import Best, DeviceUse, Estimate, Finalist, Packing, Status
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import Result, Trial

_Row = tuple[str, RenderableType]

_LONGEST_DIFFERENCE = 40
_COLOURS = {"Succeeded": "green", "Failed": "red", "Running": "cyan"}
_CHECKS = {
    "NumPy": "each output, against NumPy's answer",
    "Unscheduled": "each output, against your function's, unscheduled",
    "Expect": "each output, against its `expect`",
    "Check": "each trial, by your `check`",
    "Reference": "each output, against your reference's",
    "Baseline": "each output, against the baseline's",
    "Default": "each output, against the default configuration's",
    "Nothing": "no output",
}


def plain(text: str, style: str = "") -> Text:
    return Text("".join(c if c.isprintable() or c == "\n" else " " for c in text), style)


def title(run: TuningRun, *, numbered: bool = False) -> str:
    """A local run's name, with its revision if that is not the first."""
    revision = (run.metadata.annotations or {}).get(REVISION_ANNOTATION, "1")
    shown = run.metadata.namespace is None and (numbered or revision != "1")
    return f"{run.metadata.name}@{revision}" if shown else run.metadata.name


def is_benchmark(run: TuningRun) -> bool:
    """Whether it has only one candidate, and so nothing to choose."""
    workload, parameters = run.spec.workload, run.spec.space.parameters
    has_choices = workload.chosen.has_own_space or any(each.count() != 1 for each in parameters)
    return not (has_choices or run.spec.has_problems or run.spec.space_is_found)


def run_details(run: TuningRun) -> Table:
    status = run.status or Status()
    rows: list[_Row] = [("Run", plain(title(run), "bold")), ("Phase", _phase(status))]
    if is_benchmark(run) and status.phase == "Succeeded":
        rows.append(("", plain("A plain benchmark: there was one candidate.")))
    else:
        rows += [("", plain(message)) for message in _explanations(status)]
        rows.append(("Trials", plain(_trial_count(run, status))))
    if status.best:
        rows += _findings(status, status.best, is_benchmark(run))
    if status.model and status.table:
        rows += [
            (label, plain(text, "bold" * (label == "Model"))) for label, text in latencies(status)
        ]
        rows.append(("Subgraphs", plain(f"{status.table.tuned} of {status.table.problems} timed")))
        rows.append(("Checked", plain("the model's outputs against onnxruntime's")))
    elif status.table and status.table.tuned:
        rows.append(("Table", plain(table_text(status.table), "bold")))
        rows.append(("Checked", plain(_CHECKS[status.checked_against or "Nothing"])))
    rows += [("Warning", plain(warning, "yellow")) for warning in status.warnings]
    if status.packing:
        rows.append(("Packing", plain(_packing(status.packing))))
    for device in status.devices:
        used = f"{device.kind}, {device.model} ({device.id}): {counted(device.trials, 'trial')}"
        rows.append(("Device", plain(", ".join(filter(None, (used, busy_text(device)))))))
    if (isolated := status.condition("Isolated")) and isolated.reason != Reason.NothingTimed.name:
        rows.append(("Isolation", plain(f"{isolated.reason}. {isolated.message}")))
    if status.time_spent:
        rows.append(("Spent", plain(_spent(status.time_spent, len(status.devices)))))
    rows += [("Advice", plain(advice, "cyan")) for advice in status.advice]
    return _labelled(rows)


def busy_text(device: DeviceUse) -> str:
    return "" if device.busy is None or device.is_recorded else f"{device.busy:.0%} busy"


def outcomes_text(status: Status) -> str:
    return ", ".join(f"{count} {name}" for name, count in status.trials.by_outcome.items())


def _trial_count(run: TuningRun, status: Status) -> str:
    count = str(status.trials.total)
    if not is_benchmark(run) and (budget := _budget(run, status)):
        count += f" of {'at most ' * (status.phase != 'Succeeded')}{budget}"
    return f"{count}: {outcomes_text(status)}" if status.trials.total else count


def _budget(run: TuningRun, status: Status) -> int | None:
    """None once something else has ended the search, or the run would look cut short."""
    complete = status.condition("Complete")
    is_spent = complete and complete.reason == Reason.BudgetSpent.name
    return (
        run.spec.budget(status.problem_count) if is_spent or status.phase != "Succeeded" else None
    )


def _findings(status: Status, best: Best, is_alone: bool) -> list[_Row]:
    shown = best.model_copy(update={"trial": 0}) if is_alone else best
    rows: list[_Row] = [
        ("Result" if is_alone else "Best", plain(estimate_text(shown, best.metric), "bold"))
    ]
    if best.parameters:
        rows.append(("", plain(parameters_text(best.parameters))))
    # A lone candidate is its own default, and its own only finalist.
    if (baseline := status.baseline) and (baseline.source == "Given" or not is_alone):
        which = "your baseline" if baseline.source == "Given" else "the default"
        which = "the first that worked: the default failed" if baseline.stand_in else which
        rows.append(("Baseline", plain(f"{estimate_text(baseline, best.metric)}, {which}")))
        if best.speedup:
            rows.append(("Speedup", plain(f"{best.speedup:g}x", "bold")))
    if status.finalists and not is_alone:
        rows.append(("Finals", _finalists(status.finalists)))
        if note := pairing_note(status.finalists):
            rows.append(("", plain(note, "dim")))
    if status.checked_against:
        is_circular = is_alone and status.checked_against == "Default"
        checked = "no output: there was nothing to compare with" if is_circular else ""
        rows.append(("Checked", plain(checked or _CHECKS[status.checked_against])))
    return rows


def _spent(spent: TimeSpent, devices: int) -> str:
    stages = {
        "starting": spent.starting,
        "searching": spent.searching,
        "building": spent.building,
        "timing": spent.timing,
    }
    parts = (f"{name} {_span(each)}" for name, each in stages.items() if each >= 0.05)
    whole = _span(spent.total) + (f" over {devices} devices" if devices > 1 else "")
    listed = ", ".join(parts)
    return f"{whole}: {listed}" + " (these overlap)" * ("," in listed) if listed else whole


def _span(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else duration_text(seconds)


def trial_details(trial: Trial, metric: str) -> Table:
    """All but its message, which may be a compiler's log and is best not wrapped."""
    isolation = trial.isolation
    rows = {
        "Trial": str(trial.number),
        "Outcome": trial.outcome.value,
        "Problem": parameters_text(trial.problem),
        "Parameters": parameters_text(trial.parameters),
        "Value": _result_text(trial, metric),
        "Finals": _result_text(trial.finals, metric) or trial.finals.outcome
        if trial.finals
        else "",
        "Metrics": " ".join(f"{name}={value:.4g}" for name, value in trial.metrics.items()),
        "Device": trial.device,
        "Isolation": ". ".join(filter(None, (isolation.verdict, isolation.reason))),
        "Evidence": parameters_text(isolation.evidence),
    }
    return _labelled([(label, plain(text)) for label, text in rows.items() if text])


def _result_text(result: Result, metric: str) -> str:
    if result.value is None:
        return ""
    found = Estimate(trial=0, value=result.value, low=result.low, high=result.high)
    return f"{estimate_text(found, metric)}, from {counted(len(result.samples), 'sample')}"


def _labelled(rows: Iterable[_Row]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def run_list(runs: Sequence[TuningRun], now: datetime) -> Table:
    table = _table("NAME", "PHASE", "TRIALS", "BEST", "SPEEDUP", "ISOLATION", "AGE")
    table.columns[0].no_wrap = False
    names = Counter(run.metadata.name for run in runs)
    for run in runs:
        status = run.status or Status()
        best, isolated = status.best, status.condition("Isolated")
        budget, sizes = _budget(run, status), status.table
        speedup = best.speedup if best else sizes and sizes.speedup and significant(sizes.speedup)
        found = best.display if best else f"{sizes.tuned}/{sizes.problems} rows" if sizes else ""
        if model := status.model:
            found = value_text(model.value, TIME)
            speedup = model.untuned and significant(model.untuned / model.value)
        table.add_row(
            plain(title(run, numbered=names[run.metadata.name] > 1)),
            _phase(status),
            f"{status.trials.total}/{budget}" if budget else str(status.trials.total),
            found,
            f"{speedup:g}x" if speedup else "",
            isolated.reason if isolated else "",
            _age((now - (run.metadata.creation_timestamp or now)).total_seconds()),
        )
    return table


def trial_list(trials: Iterable[Trial], metric: str, best: Collection[int]) -> Group:
    """Not a `Table`, since a trial's message has a line of its own, across the columns."""
    headings = ("TRIAL", "OUTCOME", metric.upper(), "95% INTERVAL", "SAMPLES", "DETAIL")
    rows = [(headings, "dim", "")]
    for trial in trials:
        cells = (
            f"{trial.number}{' *' * (trial.number in best)}",
            trial.outcome.value,
            "" if trial.value is None else value_text(trial.value, metric),
            _interval(trial.low, trial.high, metric),
            str(len(trial.samples) or ""),
            _detail(trial, metric),
        )
        rows.append((cells, "bold" if trial.number in best else "", _headline(trial)))
    widths = [max(len(cells[column]) for cells, _, _ in rows) for column in range(5)]
    lines = []
    for cells, style, message in rows:
        lines.append(plain("  ".join([*map(str.ljust, cells, widths), cells[-1]]).rstrip(), style))
        if message:
            lines.append(plain(f"{'':{widths[0]}}  {message}", "yellow"))
    return Group(Text("\n", no_wrap=True, overflow="ellipsis").join(lines))


def progress_line(trial: Trial, done: int, budget: int, metric: str, is_best: bool) -> Text:
    width = len(str(budget))
    start = f"{done:>{width}}/{budget}  trial {trial.number:<{width}}  {trial.outcome:<12}"
    start += f" {parameters_text(trial.problem):<16}" * bool(trial.problem)
    if trial.value is None:
        return plain(f"{start} {_headline(trial)}", "yellow")
    line = f"{start} {value_text(trial.value, metric):>9}"
    line += "  disturbed" * _counts_though_disturbed(trial)
    return plain(f"{line}  best so far", "bold") if is_best else plain(line)


def latest_line(trial: Trial, metric: str) -> Text:
    where = f" for {parameters_text(trial.problem)}" * bool(trial.problem)
    start = f"trial {trial.number}{where}, {trial.outcome}"
    if trial.value is None:
        return plain(f"{start}: {_headline(trial)}", "yellow")
    return plain(f"{start}: {value_text(trial.value, metric)}")


def _table(*headings: str | Text) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for heading in headings:
        table.add_column(heading, no_wrap=True, overflow="fold")
    return table


def _phase(status: Status) -> Text:
    return Text(status.phase, _COLOURS.get(status.phase, "yellow"))


def _explanations(status: Status) -> list[str]:
    ended = [
        c for c in status.conditions if c.type in ("Complete", "Failed") and c.status == "True"
    ]
    waiting = [c for c in status.conditions if c.type == "Scheduled" and c.status == "False"]
    finals = [c for c in status.conditions if c.reason == Reason.InFinals.name]
    stale = [c for c in status.conditions if c.type == "Stored"]
    return [condition.message for condition in stale or ended or waiting or finals]


def _finalists(finalists: Sequence[Finalist]) -> Table:
    table, winner = Table.grid(padding=(0, 2)), finalists[0]
    for justify in ("left", "right", "left"):
        table.add_column(justify=justify, no_wrap=True)
    table.add_column(overflow="fold")
    for each in finalists:
        standing = "tied" if each.tied_with_best else "behind"
        if not each.tied_with_best and winner.value > 0:
            ratio = each.value / winner.value
            standing = f"{ratio - 1:+.1%}" if ratio < 2 else f"{significant(ratio):g}x"
        # Only what sets it apart, since a schedule has dozens of parameters.
        own = {k: v for k, v in each.parameters.items() if winner.parameters.get(k) != v}
        table.add_row(
            f"trial {each.trial}",
            each.display,
            "best" if each is winner else standing,
            plain(textwrap.shorten(parameters_text(own), _LONGEST_DIFFERENCE, placeholder=" ...")),
        )
    return table


def pairing_note(finalists: Sequence[Finalist]) -> str:
    """Empty unless a finalist is tied although one that is nearer to the best is not."""
    gaps = [(abs(each.value - finalists[0].value), each.tied_with_best) for each in finalists]
    widest_tie = max((gap for gap, tied in gaps if tied), default=0)
    if not any(gap < widest_tie for gap, tied in gaps if not tied):
        return ""
    return "Ties are judged round by round, so a noisy finalist may tie where a nearer one doesn't."


def estimate_text(estimate: Estimate, metric: str) -> str:
    value, interval = (
        value_text(estimate.value, metric),
        _interval(estimate.low, estimate.high, metric),
    )
    name = metric_prefix(metric)
    doubt = f" (95% interval {interval})" if interval else ""
    return f"{name}{value}{doubt}" + (f", trial {estimate.trial}" if estimate.trial else "")


def metric_prefix(metric: str) -> str:
    return "" if metric == TIME else f"{metric} "


def _interval(low: float | None, high: float | None, metric: str) -> str:
    if low is None or high is None:
        return ""
    return f"{value_text(low, metric)} to {value_text(high, metric)}"


def _packing(packing: Packing) -> str:
    if (gain := packing.throughput_gain) is None:
        return "too few trials ran to their end, alone and in company, to say if it helped"
    verdict = "raised" if gain > 1.1 else "did not raise"
    return f"{verdict} throughput: {gain:g}x, over {counted(packing.trials, 'packed trial')}"


def _counts_though_disturbed(trial: Trial) -> bool:
    return trial.value is not None and trial.isolation.verdict == "Disturbed"


def _detail(trial: Trial, metric: str) -> str:
    labels = ["[packed]" * (trial.concurrency > 1), "[replayed]" * trial.replayed]
    labels.append("[disturbed]" * _counts_though_disturbed(trial))
    if final := trial.finals:
        shown = final.outcome if final.value is None else value_text(final.value, metric)
        labels.append(f"[finals: {shown}]")
    return " ".join(filter(None, (*labels, parameters_text(trial.problem | trial.parameters))))


def _headline(trial: Trial) -> str:
    return trial.message.strip().partition("\n")[0]


def _age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"
