"""`isotune compare`."""

import math
from collections.abc import Callable

from isotune.results import screens
from isotune.results.comparison import Comparison, Gate
from isotune.results.table_comparison import TableComparison
from isotune.results.units import counted, parameters_text
from isotune.runs.comparing import comparison_json, comparison_of
from isotune.runs.errors import CommandError
from isotune.runs.sources import Source, source_of
from isotune.schema.objective import TIME
from isotune.terminal import printing

_EXIT_CODES: dict[Gate, int] = {"Passed": 0, "Failed": 3, "Inconclusive": 4}
_GATES: dict[Gate, str] = {
    "Passed": "Passed: B is not more than {} worse.",
    "Failed": "Failed: B is more than {} worse.",
    "Inconclusive": "Inconclusive: these runs can't tell whether B is more than {} worse.",
}


def compare_runs(
    source: Callable[[], Source],
    names: tuple[str, str],
    limit: str | None,
    *,
    retime: bool = False,
    as_json: bool,
) -> int:
    allowed = None if limit is None else _share(limit)
    sources = [source_of(name, source) for name in names]
    runs = [each.run(name) for each, name in zip(sources, names, strict=True)]
    found = comparison_of(sources, runs, allowed, printing.say, retime=retime)
    gate = None if allowed is None else found.gate(allowed)
    if as_json:
        printing.show_json(comparison_json(found, runs, allowed))
    else:
        lines = [
            *(_rows(found, names) if isinstance(found, TableComparison) else _bests(found, names)),
            *(f"Warning: {each}" for each in found.doubts),
            *(f"Note: {each}" for each in found.notes),
            *([_GATES[gate].format(limit)] if gate else []),
        ]
        printing.show(screens.plain("\n".join(lines)))
    return _EXIT_CODES[gate] if gate else 0


def _bests(found: Comparison, names: tuple[str, str]) -> list[str]:
    return [
        f"A  {names[0]}: {screens.estimate_text(found.a, found.a.metric)}",
        f"B  {names[1]}: {screens.estimate_text(found.b, found.b.metric)}",
        f"\n{_sentence(found)}",
    ]


def _rows(found: TableComparison, names: tuple[str, str]) -> list[str]:
    rows = [["PROBLEM", "A", "B", "CHANGE", "95% INTERVAL", ""]]
    for each in found.rows:
        interval = "" if each.low is None else f"{each.low:+.1%} to {each.high:+.1%}"
        verdict = each.verdict.lower() if each.conclusive else "can't tell"
        numbers = [each.a.display, each.b.display, f"{each.change:+.1%}", interval]
        rows.append([parameters_text(each.problem), *numbers, verdict])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    count = counted(len(found.rows), "row")
    slower = sum(each.verdict == "Slower" for each in found.rows)
    return [
        f"A  {names[0]}\nB  {names[1]}\n",
        *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows),
        f"\nB is slower in {slower} of {count}. Overall: {found.change:+.1%}.",
        *(f"Nothing worked in B for {parameters_text(each)}." for each in found.lost),
    ]


def _sentence(found: Comparison) -> str:
    words = ("faster", "slower") if found.a.metric == TIME else ("better", "worse")
    verdict = f"B is {words[found.verdict == 'Slower']} than A"
    if found.verdict == "Same":
        same = "B is the same as A"
        verdict = f"{same}, within noise" if found.conclusive else f"Can't tell whether {same}"
    interval = ""
    if found.low is not None and found.high is not None:
        interval = f" (95% interval {found.low:+.1%} to {found.high:+.1%})"
    rounds = f"\nThey were timed by turns, in {found.rounds} rounds." if found.rounds else ""
    return f"{verdict}: {found.change:+.1%}{interval}.{rounds}"


def _share(text: str) -> float:
    try:
        percent = float(text.removesuffix("%")) if text.endswith("%") else math.nan
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise CommandError(f"--fail-if-slower: {text} is not a percentage; write one such as 3%")
    return percent / 100
