"""`table.json`: a run's table, with what its lookup needs for sizes that were not tuned."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from isotune.formats.winner import provenance
from isotune.protocol.messages import Definition
from isotune.schema.expressions import Expression, all_hold
from isotune.schema.objective import gain
from isotune.schema.status import Status
from isotune.schema.table import Table
from isotune.schema.trial import Outcome, Trial, split_key
from isotune.space.lookup import Lookup

UNCHECKED = "Only the sizes in rows were checked and timed. For any other, the lookup is a guess."

_WRONG = (Outcome.WRONG_RESULT, Outcome.CRASHED)


def description(
    title: str, status: Status, definition: Definition, table: Table, trials: Iterable[Trial]
) -> dict[str, Any]:
    """`definition` has the numbers of the run's device in its constraints."""
    assert definition.problems
    names = definition.problems.names()
    constraints = [e for e in definition.space.constraints if Expression(e).names & {*names}]
    rows = table.public_json()["rows"]
    _add_timings(rows, definition, trials)
    return {
        "formatVersion": 1,
        "run": title,
        "phase": status.phase,
        "metric": definition.objective.metric,
        "note": UNCHECKED,
        "constraints": constraints,
        "rows": rows,
        **provenance(status),
    }


def lookup_of(table: dict[str, Any]) -> Lookup:
    return Lookup(table, partial(all_hold, [*map(Expression, table["constraints"])]))


def _add_timings(
    rows: list[dict[str, Any]], definition: Definition, trials: Iterable[Trial]
) -> None:
    """Each row gets the `speeds` of the table's configurations there, and those that failed."""
    lookup, goal = Lookup({"rows": rows}, lambda _: True), definition.objective.goal
    timed: list[dict[int, Trial]] = [{} for _ in rows]
    for trial in trials:
        if (place := lookup.place(trial.parameters)) is not None:
            slim = trial.model_copy(update={"samples": [], "message": "", "curve": []})
            timed[split_key(trial.key)[1]][place] = slim
    # A recording says nothing of sizes that it lacks, except by what it lacks nearby.
    spaces = definition.problem_spaces() if definition.workload.chosen.is_recorded else None
    for number, (row, found) in enumerate(zip(rows, timed, strict=True)):
        own = lookup.place(row["parameters"])
        ours = None if own is None else found.get(own)
        speeds, failed, wrong = list[list[float]](), list[int](), list[int]()
        for place, trial in sorted(found.items()):
            if (outcome := trial.conclusion.outcome) in _WRONG:
                wrong.append(place)
            elif trial.conclusion.value is None and outcome is not Outcome.DISTURBED:
                failed.append(place)
            elif ours and (speed := gain(*_alike(trial, ours), goal)):
                speeds.append([place, float(f"{speed:.4g}")])
        if spaces:
            listed = enumerate(lookup.configurations)
            failed += [place for place, each in listed if not spaces.allows(number, each)]
        row |= {"speeds": speeds, "failed": sorted(failed), "wrong": wrong}


def _alike(one: Trial, other: Trial) -> tuple[float | None, float | None]:
    """Both from the finals, or else both as first timed."""
    if one.finals and other.finals and one.finals.value and other.finals.value:
        return one.finals.value, other.finals.value
    return one.conclusion.value, other.conclusion.value
