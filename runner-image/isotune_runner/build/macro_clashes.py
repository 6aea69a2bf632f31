"""Finds the parameter whose `#define` replaced a name that was never meant for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from isotune_runner.build.diagnostics import with_headline

# As GCC and Clang give a place, or as NVRTC does.
_PLACE = re.compile(r"([\w./+@~-]+)(?::(\d+):|\((\d+)\):)")
_MOST_PLACES = 8
_BLAMED_DEFINE = re.compile(r".*\n *\d+ \| #define (\w+) ")
_NO_CODE = re.compile(r'"(?:\\.|[^"])*"|/\*.*?(?:\*/|$)|//.*|^\s*(?:#|\* ).*')
# Where no number can stand: as a member, after a type, and before a call, an index or an `=`.
_NO_NUMBER = r"""
    (?: \. | -> | (?!(?:return|case|else|sizeof|and|or|not|xor)\b) \b\w+\s
      | \b(?:char|short|int|long|half|float|double|void|\w+_t)\s*[*&] ) \s* {0}\b
    | \b{0} \s* (?: [(\[] | [-+*/]?=(?!=) )
"""
# Where no value at all can.
_TEMPLATE_PARAMETER = r"\b(?:class|typename)\s+{0}\s*[,>=]"


@dataclass(frozen=True)
class Macros:
    values: Mapping[str, object]
    folder: Path
    """Holds the run's files."""

    def explained(self, log: str) -> str:
        """The log of a failed build, led by the clash, if one is on the first lines it blames."""
        headline = with_headline(log).partition("\n")[0]
        if not (clash := self._clash(log[max(log.find(headline, 1), 0) :])):
            return log
        name, place = clash
        return (
            f"the #define of the parameter {name} replaces a name in {place}; rename the "
            f"parameter, or give it `define: false`\n{log}"
        )

    def _clash(self, errors: str) -> tuple[str, str] | None:
        numbers = {name for name, value in self.values.items() if not isinstance(value, str)}
        used = set[str]()
        for path, *digits in _PLACE.findall(errors)[:_MOST_PLACES]:
            file, line = self.folder / path, int(max(digits))
            code = _code_at(file, line)
            # No header from elsewhere was written to use a parameter.
            is_foreign = not file.resolve().is_relative_to(self.folder.resolve())
            for name in re.findall(r"\w+", code):
                used.add(name)
                misplaced = _NO_NUMBER if name in numbers else _TEMPLATE_PARAMETER
                if name in self.values and (
                    is_foreign or re.search(misplaced.format(name), code, re.VERBOSE)
                ):
                    return name, f"{file.name}, line {line}"
        # At a member's name, g++ blames the #define and gives no other place.
        if (blamed := _BLAMED_DEFINE.match(errors)) and blamed[1] in numbers - used:
            return blamed[1], "the source or a header"
        return None


def _code_at(file: Path, line: int) -> str:
    try:
        return _NO_CODE.sub("", file.read_bytes().splitlines()[line - 1].decode(errors="replace"))
    except (OSError, IndexError):
        return ""
