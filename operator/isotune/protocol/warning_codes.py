"""A runner's warnings, with the codes by which programs tell them apart."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Self, TypeVar

MOST_WARNINGS = 256
"""How many a runner sends, and a run keeps. Status has room for fewer, and counts the rest."""

_Warning = TypeVar("_Warning", bound=str)


class WarningCode(StrEnum):
    BASELINE_UNUSABLE = "BaselineUnusable"
    """The baseline gives no right outputs to compare with, so the default's are used."""
    DEFAULT_UNUSABLE = "DefaultUnusable"
    """The default failed or breaks a constraint, so another configuration stands in."""
    WEAK_CHECK = "WeakCheck"
    """Some wrong answer would pass."""
    SAME_INPUTS = "SameInputs"
    """The inputs don't depend on the seed, so a remembered answer would pass."""
    UNEQUAL_WORK = "UnequalWork"
    """A parameter changes the size of the inputs or outputs, so the smallest is likely to win."""
    UNUSED_PARAMETER = "UnusedParameter"
    UNTIMED_WORK = "UntimedWork"
    """The device may go on working after a timed call has returned."""
    MOSTLY_DISPATCH = "MostlyDispatch"
    """By the wall clock, a function's time is mostly what Python takes to launch its kernels."""
    INTERPRETED = "Interpreted"
    """Triton's interpreter ran the kernel, so its times mean nothing for a GPU."""
    LEFT_RUNNING = "LeftRunning"
    """A command that prints its value exited before some process that it had started."""
    PACKING_LIMITED = "PackingLimited"
    """Trials can't share the device as `trialsPerDevice` asks, or its memory can't be watched."""
    SEARCH_GAVE_UP = "SearchGaveUp"
    """The search ended without knowing that its space was used up."""
    FILE_CHANGED = "FileChanged"
    """A header, program or module outside the run's files changed under a runner."""
    RUNNER_REFUSED = "RunnerRefused"
    """A runner's tools, or the outside files that it sees, are not the run's."""


class CodedWarning(str):
    """Its text, wherever warnings are logged or shown. One that is only shown needs no code."""

    code: str | None
    """A `WarningCode`, or a code of a later release."""

    def __new__(cls, text: str, code: str | None = None) -> Self:
        warning = super().__new__(cls, text)
        warning.code = code
        return warning


def codes_of(warnings: Iterable[str]) -> list[str | None]:
    return [each.code if isinstance(each, CodedWarning) else None for each in warnings]


def foremost(warnings: Iterable[_Warning], most: int) -> list[_Warning]:
    """Each once, in order. If some must go, the first of each code is the last to."""
    distinct = list(dict.fromkeys(warnings))
    codes = codes_of(distinct)
    places = sorted(range(len(distinct)), key=lambda at: codes.index(codes[at]) != at)
    return [distinct[at] for at in sorted(places[:most])]


_UNCODED_OPENINGS = {
    "[Tt]he baseline (failed|breaks a constraint)": WarningCode.BASELINE_UNUSABLE,
    "[Tt]he default configuration (failed|breaks a constraint)": WarningCode.DEFAULT_UNUSABLE,
}


def code_from_old_text(text: str) -> WarningCode | None:
    """Release a43e74e had no codes. This is only for what its runners send and its ledgers hold."""
    return next((code for start, code in _UNCODED_OPENINGS.items() if re.match(start, text)), None)
