"""Groups messages that differ only in their numbers and temporary paths."""

import re
from dataclasses import dataclass, field

from isotune.report.formatting import shortened
from isotune.schema.trial import STDERR_HEADING, STDOUT_HEADING, Parameters

_MOST_GROUPS = 500
_MOST_NUMBERS = 8
_LONGEST_EXAMPLE = 6000
_NAMES_AN_ERROR = re.compile(r"(?i:error)\s*:|\b(?i:fatal)\b|Exception:|undefined reference")
_FRAME = re.compile(r'\s*File ".*", line \d+')
_INCIDENTAL = re.compile(r"/[^\s:'\"]+/|\b0x[0-9a-f]+|(?<![\w.])[-+]?\d+([.,]\d+)*(e[-+]?\d+)?")


@dataclass
class Group:
    kind: str
    cause: str
    example: str
    """The whole message of the first trial."""
    shared: Parameters
    """The choices that all of its trials made."""
    count: int = 0
    numbers: list[int] = field(default_factory=list)


class Causes:
    def __init__(self) -> None:
        self._groups: dict[tuple[str, str | None], Group] = {}

    def add(self, kind: str, message: str, number: int, parameters: Parameters) -> None:
        cause = _cause(message)
        key: tuple[str, str | None] = kind, _INCIDENTAL.sub("#", cause)
        if key not in self._groups and len(self._groups) >= _MOST_GROUPS:
            key, cause = (kind, None), "Various other causes"
        if not (group := self._groups.get(key)):
            group = self._groups[key] = Group(kind, cause, _excerpt(message.strip()), parameters)
        group.count += 1
        group.shared = {k: v for k, v in group.shared.items() if parameters.get(k) == v}
        if len(group.numbers) < _MOST_NUMBERS:
            group.numbers.append(number)

    def commonest(self) -> list[Group]:
        return sorted(self._groups.values(), key=lambda each: -each.count)


def _cause(message: str) -> str:
    """A compiler's first line often says only where it was, and a command's only that it ended."""
    lines = message.strip().replace(STDOUT_HEADING, "\n").replace(STDERR_HEADING, "\n").splitlines()
    named = _raised(lines) or next(filter(_NAMES_AN_ERROR.search, lines), None)
    first = next(filter(str.strip, lines), "No message")
    if not named and STDERR_HEADING in message:
        named = f"{first}: {message.strip().splitlines()[-1].strip()}"
    return shortened((named or first).strip(), 240)


def _raised(lines: list[str]) -> str | None:
    """What follows a traceback's last frame. Its opening line may have been cut off."""
    frames = [place for place, line in enumerate(lines) if _FRAME.match(line)]
    after = lines[frames[-1] + 1 :] if frames else []
    return next((line for line in after if line[:1].strip()), None)


def _excerpt(message: str) -> str:
    if len(message) <= _LONGEST_EXAMPLE:
        return message
    half = _LONGEST_EXAMPLE // 2
    return f"{message[:half]}\n[… {len(message) - 2 * half:,} characters …]\n{message[-half:]}"
