"""`table.h`: a run's table for C99 and C++, with the same lookup as `space/lookup.py`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from string import Template
from typing import Any

from isotune.formats.c_expressions import FUNCTIONS, Code, in_c, literal
from isotune.space import lookup

_RESERVED = re.compile(
    "auto|bool|break|case|catch|char|class|const|continue|default|delete|do|double|else|enum|export|"
    "extern|false|float|for|friend|goto|if|inline|int|long|namespace|new|operator|private|protected|"
    "public|register|restrict|return|short|signed|sizeof|static|struct|switch|template|this|throw|"
    "true|try|typedef|typename|union|unsigned|using|virtual|void|volatile|while|and|or|not|xor|asm|"
    "linux|unix|NAN|NULL|INFINITY"
)
_FAILED, _WRONG = -1, -2
_HEADER = Template("""\
/* A table of configurations, made by isotune, for C99 and C++. Link with -lm if a constraint has a
 * root or a logarithm.
 *
 *     const ${p}_configuration *chosen = ${p}_lookup($names);
 *
 * Only the sizes for which ${p}_is_tuned is true were checked and timed. For any other, the lookup
 * gives the configuration that did best at the nearest ones. It gives NULL if none is safe. */
#ifndef ISOTUNE_TABLE_${p}
#define ISOTUNE_TABLE_${p}
#include <math.h>
#include <string.h>

$functions
typedef struct { $fields } ${p}_configuration;
enum { ${p}_configuration_count = $count, ${p}_row_count = $row_count };
static const ${p}_configuration ${p}_configurations[] = {
$configurations
};

/* A row's timings end where the next row's start. */
typedef struct { $dimensions int chosen, end; } ${p}_row;
static const ${p}_row ${p}_rows[] = {
$rows
};
/* A speed is a share of the row's own. It is $failed if that failed, $wrong if it was wrong. */
typedef struct { int configuration; double speed; } ${p}_timing;
static const ${p}_timing ${p}_timings[] = {
$timings
};

static inline double ${p}_apart(double a, double b) {
    double scale = a > 0 && b > 0 ? a * b : (isotune_abs(a) + 1) * (isotune_abs(b) + 1);
    return (a - b) * (a - b) / scale;
}

static inline double ${p}_distance(const ${p}_row *row, $formal) {
    return $distance;
}

static inline int ${p}_allows(int configuration, $formal) {
    (void)configuration, $unused;
$allows
    return 1;
}

static inline const ${p}_row *${p}_find(${formal}) {
    for (const ${p}_row *row = ${p}_rows; row < ${p}_rows + ${p}_row_count; row++)
        if ($same) return row;
    return NULL;
}

static inline int ${p}_is_tuned($formal) {
    const ${p}_row *row = ${p}_find($actual);
    return row && row->chosen >= 0;
}

static inline const ${p}_configuration *${p}_lookup($formal) {
    const ${p}_row *row = ${p}_find($actual);
    if (row) return row->chosen < 0 ? NULL : &${p}_configurations[row->chosen];

    double gains[${p}_configuration_count] = {0}, timed[${p}_configuration_count] = {0};
    double total = 0, nearest[$nearby];
    /* 1 if it was wrong anywhere, 2 if it failed nearby, and 4 if it was wrong nearby. */
    int faults[${p}_configuration_count] = {0}, best = -1, at = 0;
    for (int n = 0; n < $nearby; n++) nearest[n] = INFINITY;
    for (row = ${p}_rows; row < ${p}_rows + ${p}_row_count; row++) {
        double apart = ${p}_distance(row, $actual);
        for (int n = 0; n < $nearby; n++) {
            double further = isotune_max(apart, nearest[n]);
            nearest[n] = isotune_min(apart, nearest[n]), apart = further;
        }
    }
    double edge = isotune_min(nearest[$nearby - 1], isotune_max(nearest[0], $other_text / 2));
    for (row = ${p}_rows; row < ${p}_rows + ${p}_row_count; row++) {
        double apart = ${p}_distance(row, $actual), weight = 1 / (apart + 1e-12);
        for (total += weight; at < row->end; at++) {
            ${p}_timing each = ${p}_timings[at];
            timed[each.configuration] += each.speed >= 0 ? weight : 0;
            if (each.speed >= 0) gains[each.configuration] += weight * (each.speed - $untimed);
            else if (each.speed < $failed) faults[each.configuration] |= apart <= edge ? 5 : 1;
            else faults[each.configuration] |= apart <= edge ? 2 : 0;
        }
    }
    for (int n = 0; n < ${p}_configuration_count; n++) {
        gains[n] /= timed[n] + $untimed_weight * (total - timed[n]);
        int is_safer = best < 0 || faults[n] < faults[best];
        int is_better = is_safer || (faults[n] == faults[best] && gains[n] > gains[best]);
        if (faults[n] < 4 && is_better && ${p}_allows(n, $actual)) best = n;
    }
    return best < 0 ? NULL : &${p}_configurations[best];
}

#endif
""")


def prefix_of(name: str) -> str:
    """Of the header's names, so that a program can include several tables."""
    prefix = re.sub(r"\W", "_", name, flags=re.ASCII)
    return prefix if prefix[0].isalpha() else f"table_{prefix}"


def header(table: dict[str, Any], prefix: str) -> str:
    """Raises `ExpressionError` for a constraint that has no form in C."""
    found = lookup.Lookup(table, lambda _: True)
    sizes = {name: _type([row["problem"][name] for row in found.rows]) for name in found.names}
    knobs = {n: _type([each[n] for each in found.configurations]) for n in found.configurations[0]}
    given = {name: f"its_{_name(name)}" for name in sizes}
    rows, timings = [], list[tuple[int, float]]()
    for row in found.rows:
        timings += [(at, speed) for at, speed in found.speeds(row)]
        timings += [(at, _FAILED) for at in row["failed"]] + [(at, _WRONG) for at in row["wrong"]]
        chosen = found.place(row["parameters"])
        values = [_value(row["problem"][name], kind) for name, kind in sizes.items()]
        rows.append([*values, str(-1 if chosen is None else chosen), str(len(timings))])
    is_text = {name: "char" in kind for name, kind in sizes.items()}
    differs = {
        n: f"strcmp({e}, row->{e})" if is_text[n] else f"{e} != row->{e}" for n, e in given.items()
    }
    names = {n: Code(e if is_text[n] else f"(double){e}", is_text[n]) for n, e in given.items()}
    return _HEADER.substitute(
        p=prefix,
        names=", ".join(map(_name, sizes)),
        functions=FUNCTIONS,
        fields=" ".join(f"{kind}{_name(name)};" for name, kind in knobs.items()) or "char none;",
        count=len(found.configurations),
        row_count=len(rows),
        configurations=_lines(
            [_value(each[name], kind) for name, kind in knobs.items()] or ["0"]
            for each in found.configurations
        ),
        dimensions=" ".join(f"{kind}{given[name]};" for name, kind in sizes.items()),
        rows=_lines(rows),
        timings=_lines([str(at), repr(speed)] for at, speed in timings),
        formal=", ".join(f"{kind}{given[name]}" for name, kind in sizes.items()),
        actual=", ".join(given.values()),
        unused=", ".join(f"(void){each}" for each in given.values()),
        same=" && ".join(f"!({each})" for each in differs.values()),
        distance=" + ".join(
            f"({differs[name]} ? {lookup.OTHER_TEXT} : 0)"
            if is_text[name]
            else f"{prefix}_apart((double){each}, (double)row->{each})"
            for name, each in given.items()
        ),
        allows=_allows(table["constraints"], found.configurations, names),
        failed=_FAILED,
        wrong=_WRONG,
        nearby=min(lookup.NEARBY, len(rows)),
        untimed=lookup.UNTIMED_SPEED,
        untimed_weight=lookup.UNTIMED_WEIGHT,
        other_text=lookup.OTHER_TEXT,
    )


def _allows(constraints: Sequence[str], listed: Sequence[Any], sizes: dict[str, Code]) -> str:
    """With each configuration's values filled in, so that each name has one type."""
    cases: dict[str, list[int]] = defaultdict(list)
    for at, each in enumerate(listed if constraints else ()):
        names = {name: literal(value) for name, value in each.items()} | sizes
        cases[" && ".join(in_c(text, names) for text in constraints)].append(at)
    lines = [
        f"    {' '.join(f'case {at}:' for at in places)}\n        return {test};"
        for test, places in cases.items()
    ]
    return "\n".join(["    switch (configuration) {", *lines, "    }"]) if lines else ""


def _type(values: Sequence[object]) -> str:
    if all(isinstance(each, int) and abs(each) < 2**63 for each in values):
        return "long long "
    return "double " if all(isinstance(e, int | float) for e in values) else "const char *"


def _value(value: Any, kind: str) -> str:
    if "char" in kind:
        return literal(value if isinstance(value, str) else json.dumps(value)).text
    return repr(float(value)) if "double" in kind else f"{int(value)}"


def _name(name: str) -> str:
    """A recording's names may be any text."""
    plain = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    return f"{plain}_" if _RESERVED.fullmatch(plain) else plain


def _lines(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"    {{{', '.join(each)}}}," for each in rows)
