"""Chooses a table's configuration for any size.

This file is also the start of each exported `table.py`, so it uses only Python's own library.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

NEARBY = 3
"""So many tuned sizes count as near to another."""
UNTIMED_SPEED, UNTIMED_WEIGHT = 0.6, 0.2
"""What a configuration is taken to reach, of a row's own speed, where it has not been timed; and
how much that guess counts beside a timing."""
OTHER_TEXT = 1e12
"""How far apart two texts are. That is further than any two sizes."""


def distance(one: Any, other: Any) -> float:
    """Of two values of a dimension. For near sizes it is the square of their ratio's logarithm."""
    if isinstance(one, str) or isinstance(other, str):
        return 0.0 if one == other else OTHER_TEXT
    a, b = float(one), float(other)
    return (a - b) * (a - b) / (a * b if a > 0 and b > 0 else (abs(a) + 1) * (abs(b) + 1))


class Lookup:
    def __init__(
        self, table: Mapping[str, Any], allows: Callable[[Mapping[str, Any]], bool]
    ) -> None:
        """`table` is as in table.json. `allows` judges a problem together with a configuration."""
        self.rows, self.allows = table["rows"], allows
        self.names = list(self.rows[0]["problem"])
        self._tuned = {self._key(row["problem"]): row["parameters"] for row in self.rows}
        named = [row["parameters"] for row in self.rows if row["parameters"] is not None]
        self.configurations = list({repr(each): each for each in named}.values())
        """A row refers to one by its place here."""
        self._places = {repr(each): at for at, each in enumerate(self.configurations)}
        self.wrong = {at for row in self.rows for at in row.get("wrong", ())}

    def has_row(self, problem: Mapping[str, Any]) -> bool:
        return self._key(problem) in self._tuned

    def is_tuned(self, problem: Mapping[str, Any]) -> bool:
        return self._tuned.get(self._key(problem)) is not None

    def find(self, problem: Mapping[str, Any]) -> dict[str, Any]:
        """Raises `LookupError` if no configuration is safe there."""
        if (key := self._key(problem)) in self._tuned:
            if self._tuned[key] is None:
                raise LookupError(f"no configuration worked for {dict(problem)}")
            return dict(self._tuned[key])
        for _, _, at in self.ranked(problem):
            if self.allows({**problem, **self.configurations[at]}):
                return dict(self.configurations[at])
        raise LookupError(
            f"no configuration of this table is safe for {dict(problem)}; tune it too"
        )

    def ranked(self, problem: Mapping[str, Any]) -> list[tuple[int, float, int]]:
        """Each one's faults, its loss and its place. One that was wrong nearby is left out."""
        gains, nearby = self.gains(problem)
        barred = {at for row in nearby for at in row.get("wrong", ())}
        failed = {at for row in nearby for at in row.get("failed", ())}
        left = (at for at in range(len(gains)) if at not in barred)
        return sorted((2 * (at in failed) + (at in self.wrong), -gains[at], at) for at in left)

    def gains(self, problem: Mapping[str, Any]) -> tuple[list[float], list[Any]]:
        """How far each one's expected speed is above `UNTIMED_SPEED`; and the nearby rows."""
        gains, total, apart = [0.0] * len(self.configurations), 0.0, []
        timed = gains.copy()
        for row in self.rows:
            far = 0.0
            for name in self.names:
                far += distance(problem[name], row["problem"][name])
            apart.append(far)
            total += (weight := 1 / (far + 1e-12))
            for at, speed in self.speeds(row):
                gains[at] += weight * (speed - UNTIMED_SPEED)
                timed[at] += weight
        edge = min(sorted(apart)[:NEARBY][-1], max(min(apart), OTHER_TEXT / 2))
        nearby = [row for at, row in enumerate(self.rows) if apart[at] <= edge]
        for at, weight in enumerate(timed):
            gains[at] /= weight + UNTIMED_WEIGHT * (total - weight)
        return gains, nearby

    def speeds(self, row: Mapping[str, Any]) -> list[tuple[int, float]]:
        """Of each configuration that was timed at that size, as a share of the row's own."""
        own = self.place(row["parameters"])
        return list(row.get("speeds") or ([] if own is None else [(own, 1.0)]))

    def place(self, parameters: Mapping[str, Any] | None) -> int | None:
        return self._places.get(repr(parameters))

    def _key(self, problem: Mapping[str, Any]) -> tuple[Any, ...]:
        if set(problem) != set(self.names):
            raise TypeError(f"give exactly these by keyword: {', '.join(self.names)}")
        return tuple(problem[name] for name in self.names)
