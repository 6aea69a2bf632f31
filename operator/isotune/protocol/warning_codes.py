"""A runner's warnings, with the codes by which programs tell them apart."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Self


class WarningCode(StrEnum):
    BASELINE_UNUSABLE = "BaselineUnusable"
    """The baseline gives no right outputs to compare with, so the default's are used."""
    DEFAULT_UNUSABLE = "DefaultUnusable"
    """The default failed or breaks a constraint, so another configuration stands in."""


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


_UNCODED_OPENINGS = {
    "[Tt]he baseline (failed|breaks a constraint)": WarningCode.BASELINE_UNUSABLE,
    "[Tt]he default configuration (failed|breaks a constraint)": WarningCode.DEFAULT_UNUSABLE,
}


def code_from_old_text(text: str) -> WarningCode | None:
    """Release a43e74e had no codes. This is only for what its runners send and its ledgers hold."""
    return next((code for start, code in _UNCODED_OPENINGS.items() if re.match(start, text)), None)
