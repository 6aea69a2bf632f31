"""Makes a kernel launch with a table's configurations. Each export for Triton has this source."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from isotune.space.lookup import Lookup
from isotune.triton.internals import Kernel, RuledOut, is_kernel, plain


class NotTunedWarning(UserWarning):
    """A launch is not one that was tuned and checked."""


class InstalledTable:
    def __init__(self, kernel: Any, plan: Mapping[str, Any], lookup: Lookup) -> None:
        """`plan` says how a launch's arguments give each dimension, and what others were tuned."""
        if not is_kernel(kernel) or (own := Kernel(kernel)).name != plan["kernel"]:
            raise TypeError(f"this table is for the Triton kernel {plan['kernel']}, not {kernel!r}")
        self._kernel, self._plan, self._lookup = own, plan, lookup
        read = [each["argument"] for each in plan["dimensions"].values() if "argument" in each]
        self._names, self._warned = [*dict.fromkeys([*read, *plan["fixed"]])], set[str]()
        self._ranked = functools.lru_cache(maxsize=4096)(self._rank)
        own.on_launch(self._launch)

    def _launch(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        try:
            return self._kernel.launch(self._choices, args, kwargs)
        except RuledOut:
            self._warn(
                "has no configuration for some launches, which go on as they would without it"
            )
        return self._kernel.launch_as_usual(args, kwargs)

    def _choices(self, named: dict[str, Any]) -> list[dict[str, Any]]:
        named |= self._kernel.key_of(named)
        return self._ranked(*(plain(named.get(name)) for name in self._names))

    def _rank(self, *values: Any) -> list[dict[str, Any]]:
        given, lookup = dict(zip(self._names, values, strict=True)), self._lookup
        problem = {name: _read(each, given) for name, each in self._plan["dimensions"].items()}
        others = {name for name, seen in self._plan["fixed"].items() if given[name] not in seen}
        if None in problem.values() or others & {*self._plan["required"]}:
            return []
        if lookup.is_tuned(problem):
            found = [lookup.find(problem)]
        else:
            ranked = [] if lookup.has_row(problem) else lookup.ranked(problem)
            listed = [lookup.configurations[at] for _, _, at in ranked]
            found = [each for each in listed if lookup.allows({**problem, **each})]
        if found and (others or not lookup.is_tuned(problem)):
            self._warn("was not tuned or checked for some launches", f", such as {given}")
        forced = self._kernel.forceable
        return [{name: value for name, value in each.items() if name in forced} for each in found]

    def _warn(self, what: str, example: str = "") -> None:
        if what not in self._warned:
            self._warned.add(what)
            text = f"the table of {self._kernel.name} {what}{example}"
            warnings.warn(text, NotTunedWarning, stacklevel=2)


def _read(rule: Mapping[str, Any], given: Mapping[str, Any]) -> Any:
    """A dimension's value, or None if the launch has none that the table knows."""
    if "argument" not in rule:
        return rule["value"]
    value = given[rule["argument"]]
    if "pairs" in rule:
        return next((ours for theirs, ours in rule["pairs"] if theirs == value), None)
    return value * rule["ratio"][0] / rule["ratio"][1] if type(value) in (int, float) else None
