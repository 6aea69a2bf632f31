"""A run's trials as CSV."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator

from isotune.schema.trial import Trial

_FIRST = ("number", "outcome", "value", "low", "high", "finals.outcome", "finals.value", "best")
_LAST = ("samples", "device", "isolation.verdict", "replayed", "startedAt", "finishedAt", "message")
_STARTS_A_FORMULA = ("=", "+", "-", "@")
# A terminal would obey these, and many readers of CSV stop at a zero.
_CONTROL = re.compile(r"(?!\r\n)[\0-\x08\x0b-\x1f\x7f-\x9f]")


def trial_table(trials: Iterable[Trial], best: Collection[int]) -> Iterator[str]:
    """Its lines. `best` has the winners' numbers. A dimension gets a column as a parameter does.

    Any trial may add a column, so rows wait in a file until the heading is known.
    """
    parameters: dict[str, object] = {}
    metrics: dict[str, object] = {}
    with tempfile.TemporaryFile("w+", encoding="ascii") as waiting:
        for trial in trials:
            parameters |= (values := trial.problem | trial.parameters)
            metrics |= trial.metrics
            fields = trial.model_dump(mode="json") | {
                "finals.outcome": trial.finals.outcome.value if trial.finals else None,
                "finals.value": trial.finals.value if trial.finals else None,
                "best": trial.number in best,
                "isolation.verdict": trial.isolation.verdict,
            }
            ends = [_cells(map(fields.get, names)) for names in (_FIRST, _LAST)]
            waiting.write(json.dumps([*ends, values, trial.metrics]) + "\n")
        yield _line(_cells(_heading(parameters, metrics)))
        waiting.seek(0)
        for first, last, chosen, derived in map(json.loads, waiting):
            own = _cells([*map(chosen.get, parameters), *map(derived.get, metrics)])
            yield _line([*first, *own, *last])


def _heading(parameters: Iterable[str], metrics: Iterable[str]) -> list[str]:
    heading = list(_FIRST)
    for prefix, names in (("parameters.", parameters), ("metrics.", metrics)):
        for name in names:
            while name in heading or name in _LAST:
                name = prefix + name
            heading.append(name)
    return [*heading, *_LAST]


def _line(cells: list[str]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue()


def _cells(values: Iterable[object]) -> list[str]:
    return [_cell(value) for value in values]


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], value)
    # A spreadsheet would run it. The apostrophe is the spreadsheets' own mark for text.
    return f"'{text}" if text.lstrip().startswith(_STARTS_A_FORMULA) else text
