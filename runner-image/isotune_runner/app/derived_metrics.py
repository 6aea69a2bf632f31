"""Works out `spec.metrics` from a trial's time, and the objective if it is one of them."""

import math
from collections.abc import Sequence

from isotune.protocol.messages import Definition
from isotune.schema.expressions import Expression, ExpressionError
from isotune.schema.objective import TIME, is_better
from isotune.schema.trial import Candidate, Outcome, Parameters, Result, Standing
from isotune_runner.errors import WorkloadError


class DerivedMetrics:
    def __init__(self, definition: Definition) -> None:
        self._objective, self._goal = definition.objective.metric, definition.objective.goal
        self._metrics = {each.name: Expression(each.expression) for each in definition.metrics}

    def __call__(self, result: Result, parameters: Parameters) -> Result:
        seconds = result.metrics.get(TIME, result.value)
        if result.value is None or seconds is None or not self._metrics:
            return result
        metrics = result.metrics | {TIME: seconds} | self._at(seconds, parameters)
        changes: dict[str, object] = {"metrics": metrics}
        if self._objective in self._metrics:
            ends = [
                self._at(t, parameters)[self._objective] for t in (result.low, result.high) if t
            ]
            low, high = min(ends, default=None), max(ends, default=None)
            changes |= {"value": metrics[self._objective], "low": low, "high": high}
        return result.model_copy(update=changes)

    def standings(self, timed: Sequence[Standing], lineup: Sequence[Candidate]) -> list[Standing]:
        """An executor's ties are about time. They stand where a shorter time is all that counts."""
        candidates = {each.key: each for each in lineup}
        found = [
            each.model_copy(update={"result": self(each.result, candidates[each.key].values)})
            for each in timed
        ]
        values = {
            each.key: each.result.value
            for each in found
            if each.result.outcome is Outcome.MEASURED and each.result.value is not None
            if not candidates[each.key].baseline
        }
        if not values:
            return found
        pick = min if self._goal == "minimize" else max
        winner = next(
            each.result for each in found if each.key == pick(values, key=values.__getitem__)
        )
        if self._favours_speed([candidates[key].values for key in values], winner):
            return found
        return [
            each.model_copy(update={"tied_with_best": each.result.overlaps(winner)})
            for each in found
        ]

    def _favours_speed(self, configurations: Sequence[Parameters], winner: Result) -> bool:
        if self._objective not in self._metrics:
            return self._goal == "minimize"
        seconds = winner.metrics[TIME]
        alike = {self._at(seconds, each)[self._objective] for each in configurations}
        slower = self._at(seconds * 1.01, configurations[0])[self._objective]
        return len(alike) == 1 and is_better(alike.pop(), slower, self._goal)

    def _at(self, seconds: float, parameters: Parameters) -> dict[str, float]:
        found: dict[str, float] = {}
        for index, (name, expression) in enumerate(self._metrics.items()):
            try:
                value = expression.evaluate({**parameters, **found, TIME: seconds})
                if isinstance(value, str) or not math.isfinite(value):
                    raise ExpressionError(f"gives {value!r}, which is not a finite number")
            except (ExpressionError, OverflowError) as error:
                raise WorkloadError(
                    f"spec.metrics[{index}].expression: {error}, for {parameters}"
                ) from None
            found[name] = float(value)
        return found
