"""A run in progress, as a few lines that are drawn again and again."""

from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from isotune.results import screens
from isotune.results.eta import Forecast
from isotune.results.screens import plain
from isotune.results.units import counted, duration_text, parameters_text, table_text
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun
from isotune.schema.status import DeviceUse, Status
from isotune.schema.trial import Trial

_LABEL_WIDTH = 10
_WIDEST_BAR = 30
_NARROWEST_BAR = 6
_MOST_DEVICES = 8
_MOST_LINES_OF_A_MESSAGE = 4
_VERDICT_COLOURS = {"Clean": "green", "Unverified": "yellow", "Disturbed": "red"}


@dataclass(frozen=True)
class LiveView:
    """Lines are cut, not wrapped, so each starts with what matters most."""

    run: TuningRun
    forecast: Forecast
    elapsed: float
    latest: Trial | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        status, room = self.run.status or Status(), max(options.max_width - _LABEL_WIDTH, 1)
        rows = [("Run", self._heading(status)), ("Progress", self._progress(status, room))]
        if words := time_left(self.run, self.forecast):
            rows.append(("Time left", plain(words)))
        for message in waits(status):
            lines = plain(message, "yellow").wrap(console, room)
            rows += [("", line) for line in list(lines)[:_MOST_LINES_OF_A_MESSAGE]]
        rows += [*self._trials(status), *self._devices(status)]
        for label, text in rows:
            line = Text.assemble((label.ljust(_LABEL_WIDTH), "dim"), text, no_wrap=True)
            line.truncate(options.max_width, overflow="crop" if options.ascii_only else "ellipsis")
            yield line

    def _heading(self, status: Status) -> Text:
        name = plain(screens.title(self.run), "bold")
        return Text.assemble(name, f"  {_stage(status)}  ", (duration_text(self.elapsed), "dim"))

    def _progress(self, status: Status, room: int) -> Text:
        count = f"{status.trials.total}/{self.forecast.budget}"
        width = min(_WIDEST_BAR, room - 2 * len(str(self.forecast.budget)) - 3)
        if width < _NARROWEST_BAR:
            return Text(count)
        full = int(width * self.forecast.done)
        return Text.assemble(("=" * full, "bold cyan"), ("-" * (width - full), "dim"), f"  {count}")

    def _trials(self, status: Status) -> list[tuple[str, Text]]:
        rows = []
        if best := status.best:
            gain = f", {best.speedup:g}x" if best.speedup else ""
            found = f"{screens.metric_prefix(best.metric)}{best.display}{gain}"
            rows.append(("Best", Text.assemble(plain(found, "bold"), f", trial {best.trial}")))
            if best.parameters:
                rows.append(("", plain(parameters_text(best.parameters))))
        if status.table and status.table.tuned:
            rows.append(("Table", plain(table_text(status.table), "bold")))
        if status.trials.total:
            rows.append(("Outcomes", plain(screens.outcomes_text(status))))
        if self.latest:
            rows.append(
                ("Latest", screens.latest_line(self.latest, self.run.spec.objective.metric))
            )
        return rows

    def _devices(self, status: Status) -> list[tuple[str, Text]]:
        shown = status.devices[-_MOST_DEVICES:]
        rows = [("Device", self._device(each)) for each in shown]
        if more := len(status.devices) - len(shown):
            rows.append(("", Text(f"and {more} more")))
        isolated = status.condition("Isolated")
        doubts = (Reason.Disturbed.name, Reason.Unverified.name, Reason.DeviceBusy.name)
        if isolated and isolated.reason in doubts:
            rows.append(("Isolation", plain(isolated.message.partition("\n")[0], "yellow")))
        return rows

    def _device(self, device: DeviceUse) -> Text:
        parts = [self._isolation(device), plain(counted(device.trials, "trial"))]
        if busy := screens.busy_text(device):
            parts.append(plain(busy))
        return Text(", ").join(parts) + plain(f"  {device.model} ({device.id})", "dim")

    def _isolation(self, device: DeviceUse) -> Text:
        if device.is_recorded:
            return Text("replayed")
        if device.waiting_for_quiet:
            return Text("waiting for quiet", "red")
        if not device.by_verdict:
            return Text("nothing timed")
        if len(device.by_verdict) == 1:
            [verdict] = device.by_verdict
            return Text(verdict, _VERDICT_COLOURS.get(verdict, ""))
        counts = sorted(device.by_verdict.items(), key=lambda each: each[0] != "Disturbed")
        parts = (Text(f"{count} {name}", _VERDICT_COLOURS.get(name, "")) for name, count in counts)
        return Text(" + ").join(parts)


def digest(run: TuningRun, forecast: Forecast) -> str:
    """The view as one line."""
    status = run.status or Status()
    best = f"  best {status.best.display}" if status.best else ""
    if table := status.table:
        best = f"  {table.tuned}/{table.problems} problems" + f", {table.speedup}x" * bool(
            table.speedup
        )
    left = f"  time left: {words}" if (words := time_left(run, forecast)) else ""
    return f"{status.trials.total}/{forecast.budget}  {_stage(status)}{best}{left}"


def time_left(run: TuningRun, forecast: Forecast) -> str:
    spec, status = run.spec, run.status or Status()
    if forecast.seconds is None or _in_finals(status):
        return ""
    # Only a timing has a speedup, and only timings have finals.
    is_timed = (
        (found := status.best or status.table)
        and found.speedup
        and not spec.workload.chosen.is_recorded
    )
    finals = ", then the finals" if is_timed and spec.measurement.finalists else ""
    span = duration_text(max(forecast.seconds, 1))
    return f"{'up to' if forecast.is_limit else 'about'} {span}{finals}"


def waits(status: Status) -> list[str]:
    """Why no trials are arriving."""
    messages = (
        each.message
        for each in status.conditions
        if (each.type in ("Scheduled", "Stored") and each.status == "False")
        or each.reason in (Reason.WaitingForQuiet.name, Reason.InFinals.name)
    )
    return list(dict.fromkeys(messages))


def _in_finals(status: Status) -> bool:
    return any(each.reason == Reason.InFinals.name for each in status.conditions)


def _stage(status: Status) -> str:
    if status.phase != "Running":
        return status.phase
    return "Finals" if _in_finals(status) else "Searching" if status.devices else "Starting"
