"""A module that makes an unchanged Triton kernel use a run's table.

A dimension may have any name, so the launches that the trials saw tell which argument gives it.
"""

import ast
import json
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from isotune.formats import table_py
from isotune.formats.serving_stacks import Unfit
from isotune.schema.expressions import Expression
from isotune.schema.trial import KernelLaunch, Parameters, Trial
from isotune.space import lookup
from isotune.triton import installed_table, internals

_HEAD = '''"""Makes the Triton kernel {kernel} use a table made by isotune, and tune nothing itself.

    import {module}
    {module}.install({kernel})

It needs only Triton. A launch of a size that was not tuned gets the configuration that did best at
the nearest ones, with a `NotTunedWarning` the first time.
"""

from __future__ import annotations

'''
_TAIL = '''_PLAN = json.loads({plan!r})


def install(kernel: Any) -> None:
    """Give it the object that your code launches."""
    InstalledTable(kernel, _PLAN, _LOOKUP)
'''
_INSTEAD = "use --format table, and call its lookup in your own code"

_Seen = Sequence[tuple[Parameters, KernelLaunch]]


def module(table: dict[str, Any], trials: Iterable[Trial]) -> tuple[str, str]:
    """Its name and its source. Raises `Unfit`."""
    seen, values = dict[str, tuple[Parameters, KernelLaunch]](), dict[str, set[str]]()
    for trial in trials:
        for launch in trial.launches if trial.value is not None else ():
            seen[repr((trial.problem, launch))] = trial.problem, launch
            for name in launch.shared:
                values.setdefault(name, set()).add(repr(trial.parameters[name]))
    if shared := [name for name, each in values.items() if len(each) > 1]:
        raise Unfit(
            f"the run's functions take {shared[0]} themselves, so changing only the launch could "
            f"give wrong results; {_INSTEAD}"
        )
    plan = _plan([*seen.values()], table["constraints"])
    if not plan["kernel"].isidentifier():
        raise Unfit(f"{plan['kernel']!r:.60} is no kernel's name; {_INSTEAD}")
    name = f"tuned_{plan['kernel'].strip('_')}"
    parts = [table_py.body_of(each) for each in (lookup, internals, installed_table)]
    text = _joined([each.partition("\n# The rest is not exported.")[0] for each in parts])
    head, tail = (
        _HEAD.format(kernel=plan["kernel"], module=name),
        _TAIL.format(plan=json.dumps(plan)),
    )
    return name, head + text + table_py.data(table) + tail


def _joined(sources: Sequence[str]) -> str:
    """With the imports that they use, but for those of each other."""
    imports, bodies = {"import json": True, "import math": True}, []
    for source in sources:
        nodes = ast.parse(source).body
        used = {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}
        found = [each for each in nodes if isinstance(each, ast.Import | ast.ImportFrom)]
        for node in found:
            origin = f"from {node.module} " if isinstance(node, ast.ImportFrom) else ""
            if not origin.startswith(("from isotune", "from __future__")):
                imports |= {
                    f"{origin}import {each.name}": True for each in node.names if each.name in used
                }
        bodies.append("\n".join(source.splitlines()[found[-1].end_lineno :]).strip())
    return (
        "\n".join(sorted(imports, key=lambda e: (e[0] == "f", e)))
        + "\n\n"
        + "\n\n\n".join(bodies)
        + "\n"
    )


def _plan(seen: _Seen, constraints: Sequence[str]) -> dict[str, Any]:
    given = [launch.key | launch.sizes for _, launch in seen]
    columns = {
        name: [each[name] for each in given]
        for name in given[0]
        if all(name in each for each in given)
    }
    first, launch = seen[0]
    rules = {name: _rule(name, [each[name] for each, _ in seen], columns) for name in first}
    read = {each.get("argument") for each in rules.values()}
    # An argument that equals a dimension with one value may be that dimension.
    unread = {name: each["value"] for name, each in rules.items() if "value" in each}
    named = {name for each in constraints for name in Expression(each).names}
    alike = [n for n, column in columns.items() if any(v in column for v in unread.values())]
    telling = [*launch.key, *alike]
    if launch.key.keys() <= {"dtype"}:
        # No autotune key says which integers are sizes, so any that follows no dimension may be.
        varies = any("argument" in each for each in rules.values())
        telling += [n for n, column in columns.items() if len(set(column)) == 1 or not varies]
    fixed = [name for name in columns if name not in read and name in telling]
    is_limited = not named.isdisjoint(unread)
    return {
        "kernel": launch.kernel,
        "dimensions": rules,
        "fixed": {name: [*dict.fromkeys(columns[name])] for name in fixed},
        "required": [name for name in fixed if name == "dtype" or (is_limited and name in alike)],
    }


def _rule(dimension: str, values: list[Any], columns: Mapping[str, list[Any]]) -> dict[str, Any]:
    """How a launch gives the dimension: as a multiple of an argument, or one text for another."""
    varies, fitting = len(set(values)) > 1, []
    for name, column in columns.items():
        is_namesake, pairs = (
            name.lower() == dimension.lower(),
            [*dict.fromkeys(zip(column, values, strict=True))],
        )
        rule: dict[str, Any] | None = None
        if any(type(each) not in (int, float) for each in values):
            is_one_to_one = len(pairs) == len(set(column)) == len(set(values))
            rule = {"pairs": pairs} if is_one_to_one else None
        elif all(type(each) in (int, float) for each in column):
            ratio = next((Fraction(b) / Fraction(a) for a, b in pairs if a), Fraction(1))
            if ratio and all(Fraction(a) * ratio == b for a, b in pairs) and (varies or ratio == 1):
                rule = {"ratio": [ratio.numerator, ratio.denominator]}
        if rule and (varies or is_namesake):
            fitting.append((not is_namesake, column != values, {"argument": name} | rule))
    if fitting:
        return min(fitting, key=lambda each: each[:2])[2]
    if not varies:
        return {"value": values[0]}
    raise Unfit(
        f"no argument of the kernel is in proportion to the dimension {dimension}, so a launch "
        f"does not tell its size; {_INSTEAD}"
    )
