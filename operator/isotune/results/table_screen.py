"""A run's table, as text for a terminal."""

from rich.console import Group
from rich.text import Text

from isotune.results import whole_model
from isotune.results.screens import plain
from isotune.results.units import parameters_text, significant, table_text, value_text
from isotune.schema.objective import TIME
from isotune.schema.run import TuningRun
from isotune.schema.status import Status
from isotune.schema.table import Table, TableRow


def table_details(run: TuningRun, table: Table) -> Group:
    """Each configuration has a number, and is spelt out once, below the rows."""
    status, metric = run.status or Status(), run.spec.objective.metric
    if run.spec.workload.chosen.finds_problems():
        return _model_details(status, table)
    chosen = [
        parameters_text(each.parameters) for each in table.rows if each.parameters is not None
    ]
    numbers = {text: f"#{number}" for number, text in enumerate(dict.fromkeys(chosen), 1)}
    is_weighted = len({each.weight for each in table.rows}) > 1
    total = sum(each.weight for each in table.rows)

    def cells(row: TableRow) -> list[str]:
        values = (row.value, row.baseline)
        margin = row.value and row.low and row.high and (row.high - row.low) / 2 / abs(row.value)
        ours, theirs = ("" if each is None else value_text(each, metric) for each in values)
        return [
            *(parameters_text({"": each})[1:] for each in row.problem.values()),
            *[f"{row.weight / total:.1%}"] * is_weighted,
            "none" if row.parameters is None else numbers[parameters_text(row.parameters)],
            ours,
            f"±{margin:.1%}" if margin else "",
            theirs,
            f"{significant(row.speedup):.2f}x" if row.speedup else "",
        ]

    names = [*table.rows[0].problem] if table.rows else []
    headings = [
        *names,
        *["SHARE"] * is_weighted,
        "CONFIG",
        metric.upper(),
        "95%",
        "BASELINE",
        "SPEEDUP",
    ]
    notes = [
        plain(f"{number:<{len(str(len(numbers))) + 1}}  {text}") for text, number in numbers.items()
    ]
    if status.table:
        notes += [Text(), plain(f"{table_text(status.table)}.", "bold")]
    return _screen(status, [headings, *map(cells, table.rows)], notes)


def _model_details(status: Status, table: Table) -> Group:
    rows = [["SUBGRAPH", "CALLS", "SHARE", "TIME", "DEFAULT", "SPEEDUP"]]
    for each in whole_model.subgraphs(table):
        row = each.row
        times = ("" if e is None else value_text(e, TIME) for e in (row.value, row.baseline))
        speedup = f"{significant(row.speedup):.2f}x" if row.speedup else ""
        share = "untimed" if each.share is None else f"{each.share:.1%}"
        rows.append([each.name, str(each.calls), share, *times, speedup])
    notes = [plain(f"{label:<11}  {text}") for label, text in whole_model.latencies(status)]
    return _screen(status, rows, notes)


def _screen(status: Status, rows: list[list[str]], notes: list[Text]) -> Group:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        plain("  ".join(map(str.rjust, each, widths)).rstrip(), "dim" * (each is rows[0]))
        for each in rows
    ]
    if status.phase != "Succeeded":
        notes.append(
            plain(f"The run is {status.phase}, so this is only its table so far.", "yellow")
        )
    notes += [plain(f"Warning: {each}", "yellow") for each in status.warnings]
    return Group(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), Text(), *notes)
