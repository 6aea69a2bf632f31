"""Numbers and values, as people read them."""

import json
import re
from collections.abc import Mapping

from isotune.schema.objective import TIME
from isotune.schema.table import TableStatus


def significant(number: float, digits: int = 3) -> float:
    return float(f"{number:.{digits}g}")


def time_text(seconds: float) -> str:
    rounded = significant(seconds)
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if rounded >= size:
            return f"{significant(rounded / size):g} {unit}"
    return f"{significant(rounded / 1e-9):g} ns"


def value_text(value: float, metric: str) -> str:
    return time_text(value) if metric == TIME else f"{value:.4g}"


def is_plain_word(value: object) -> bool:
    """Whether it is text that, without quotes, would not be taken for a value of another type."""
    others = r'true|false|null|[-+]?[.\d]+([eE][-+]?\d+)?|["[].*|.* .*|'
    return isinstance(value, str) and not re.fullmatch(others, value)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def duration_text(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def parameters_text(parameters: Mapping[str, object]) -> str:
    return " ".join(f"{name}={_choice(value)}" for name, value in parameters.items())


def _choice(value: object) -> str:
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    text = text[1:-1] if is_plain_word(value) else text
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def table_text(table: TableStatus) -> str:
    some = f"{table.tuned} of " * (table.tuned < table.problems)
    text = f"{counted(table.configurations, 'configuration')} for {some}"
    text += counted(table.problems, "problem")
    if table.speedup:
        text += f", {significant(table.speedup):g}x the baseline's speed overall"
    if table.cover_cost is not None:
        text += f"; maxConfigurations costs {table.cover_cost:.1%}"
    return text
