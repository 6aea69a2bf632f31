"""CSV files of problems and of recorded timings, as spreadsheets and scripts save them."""

import csv
import functools
import io
import math
import re
from collections.abc import Collection, Iterator
from itertools import islice

from isotune.schema.expressions import Scalar
from isotune.schema.space import whole
from isotune.schema.text import without_bom

_SEPARATORS = ",;\t|"
# A title or a comment may take so many lines.
_LINES_TO_THE_HEADING = 32
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_FORMATTED_NUMBER = re.compile(r"[-+]?\d[\d.,'_\s]*%?")

Cell = Scalar | None


class CsvError(ValueError):
    """The message gives the cause and the remedy."""


class NoHeading(CsvError):
    pass


def read_csv(
    text: str, required: Collection[str]
) -> tuple[list[str], list[tuple[int, list[Cell]]]]:
    """The columns' names, and each row with its line's number. Nameless columns are left out."""
    text = without_bom(text).rstrip("\0\x1a")
    try:
        separator, start, heading = _heading(text, required)
        kept = [at for at, name in enumerate(heading) if name]
        names, value, rows = [heading[at] for at in kept], functools.cache(_value), []
        if twice := [name for at, name in enumerate(names) if name in names[:at]]:
            raise CsvError(f"line {start} names the column {twice[0]} twice; remove one")
        for line, cells in _lines(text, separator):
            if line <= start or cells == heading:
                continue
            if len(cells) <= kept[-1] or any(cells[len(heading) :]):
                count = f"has {len(cells)} values, and the heading has {len(heading)}"
                raise CsvError(f"line {line} {count}; correct it, or remove it")
            try:
                rows.append((line, [value(cells[at]) for at in kept]))
            except ValueError as error:
                raise CsvError(f"line {line}: {error}") from None
    except csv.Error as error:
        raise CsvError(f"it is not CSV ({error}); save it as CSV") from None
    if not rows:
        raise CsvError("it has a heading but no rows; add some")
    return names, rows


def _lines(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [each.strip() for each in row]) and not cells[0].startswith("#"):
            yield reader.line_num, cells


def _heading(text: str, required: Collection[str]) -> tuple[str, int, list[str]]:
    """The widest of the first lines that hold only names, the `required` among them."""
    found = [
        (separator, line, cells)
        for separator in _SEPARATORS
        for line, cells in islice(_lines(text, separator), _LINES_TO_THE_HEADING)
        if {*required} <= {*cells} and (required or all(e.isidentifier() for e in cells if e))
    ]
    if not found:
        wanted = ", ".join(required) or "its columns, in letters, digits and underscores"
        raise NoHeading(f"no line names {wanted}; start it with such a heading, and save it as CSV")
    return max(found, key=lambda each: sum(map(bool, each[2])))


def _value(cell: str) -> Cell:
    if _NUMBER.fullmatch(cell):
        number = int(cell) if cell.lstrip("+-").isdecimal() and len(cell) < 20 else float(cell)
        if not math.isfinite(number):
            raise ValueError(f"{cell:.40} is too large; correct it")
        found: Scalar = whole(number)
        return found
    if _FORMATTED_NUMBER.fullmatch(cell):
        raise ValueError(f"{cell!r:.40} is no plain number; write it as in 1024 or 0.5")
    return {"true": True, "false": False}.get(cell.lower(), cell or None)
