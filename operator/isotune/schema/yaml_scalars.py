"""What an unquoted word in YAML means to kubectl. PyYAML differs on `y`, `1e-4`, `1:30`, dates."""

import math
import re

Plain = bool | int | float | str | None

_WORDS: dict[str, Plain] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE"), False),
    **dict.fromkeys(("on", "On", "ON"), True),
    **dict.fromkeys(("off", "Off", "OFF"), False),
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_OCTAL = re.compile(r"[-+]?0[0-7]+")
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
_REAL = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_MAY_BE_A_NUMBER = re.compile(r"[-+0-9]|\.[0-9]")
_TAGS = {"null": (type(None),), "bool": (bool,), "int": (int,), "float": (int, float)}


def unquoted(text: str) -> Plain:
    """Raises `ValueError` for what kubectl refuses."""
    if text in _WORDS:
        return _WORDS[text]
    if _NOT_FINITE.fullmatch(text):
        raise ValueError(f"Kubernetes can't hold {text}; use a finite number, or put it in quotes")
    if not _MAY_BE_A_NUMBER.match(text):
        return text
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits) or _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if _OCTAL.fullmatch(digits) else 0)
        if -(2**63) <= integer < 2**64:
            return integer if integer < 2**63 else float(integer)
    if _REAL.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def tagged(tag: str, text: str) -> Plain:
    """As `unquoted`, for a value after a tag such as !!str."""
    kind = tag.removeprefix("tag:yaml.org,2002:")
    if kind == "binary":
        raise ValueError("!!binary can't be read; write the text itself")
    if kind not in _TAGS:
        return text
    if type(value := unquoted(text)) not in _TAGS[kind]:
        raise ValueError(f"{text[:40]!r} is no !!{kind}; remove the tag")
    return value
