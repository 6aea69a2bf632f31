"""Reads the table that is in use today, and gives each problem its configuration there."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from isotune.schema.expressions import Expression, Scalar, all_hold
from isotune.schema.model import FieldError
from isotune.schema.space import Space
from isotune.schema.text import json_fault, without_bom, without_lone_surrogates
from isotune.schema.trial import Parameters
from isotune.space.lookup import Lookup

TOKEN_NAMES = ("m", "tokens", "token", "num_tokens", "batch_size")
"""What a dimension is called, in any case, that stands for the keys of vLLM's files."""

_FIELD = "spec.problems.current"
_FORMS = "give a table.json from isotune export --format table, or one of vLLM's files"


def configurations(
    file: str | None, files: Mapping[str, str], problems: Sequence[Parameters], space: Space | None
) -> list[Parameters | None]:
    """None for a problem that the table has no answer for. `space` is None if it is not known."""
    if not file:
        return [None] * len(problems)
    try:
        table = json.loads(without_lone_surrogates(without_bom(files[file.removeprefix("./")])))
    except (ValueError, RecursionError) as error:
        raise FieldError(_FIELD, f"{file} {json_fault(error, _FORMS)}") from None
    try:
        found = _of_ours(table, problems) if "rows" in table else _of_vllm(table, problems)
        return [each if each is None else _completed(each, space) for each in found]
    except FieldError as error:
        raise FieldError(_FIELD, f"{file} {error}") from None
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError):
        raise FieldError(_FIELD, f"{file} is no table; {_FORMS}") from None


def token_dimension(problems: Sequence[Parameters]) -> str | None:
    """The one that counts tokens: by its name, or as the only whole number that varies."""
    whole = [name for name in problems[0] if all(type(each[name]) is int for each in problems)]
    varied = [name for name in whole if len({each[name] for each in problems}) > 1]
    named = [name for name in whole if name.lower() in TOKEN_NAMES]
    return next((each[0] for each in (named, varied, whole) if len(each) == 1), None)


def _of_ours(table: Any, problems: Sequence[Parameters]) -> list[Any]:
    theirs = [*table["rows"][0]["problem"]]
    if unknown := [name for name in theirs if name not in problems[0]]:
        raise FieldError("", f"has the dimension {unknown[0]:.60}, which this run lacks; add it")
    constraints = [Expression(each) for each in table.get("constraints", ())]
    lookup, found = Lookup(table, partial(all_hold, constraints)), list[Any]()
    for problem in problems:
        found.append(None)
        with contextlib.suppress(LookupError):
            found[-1] = lookup.find({name: problem[name] for name in theirs})
    return found


def _of_vllm(table: Any, problems: Sequence[Parameters]) -> list[Any]:
    """As vLLM chooses: the nearest key, and the earlier of two."""
    keyed = {int(key): each for key, each in table.items() if key != "triton_version"}
    if not (name := token_dimension(problems)):
        raise FieldError("", "is keyed by a count of tokens; name that dimension tokens")
    counts: list[Any] = [each[name] for each in problems]
    return [keyed[min(keyed, key=lambda key: abs(key - count))] for count in counts]


def _completed(given: Mapping[str, Any], space: Space | None) -> Parameters:
    """Its values need not be in the space, but the workload must have a use for each."""
    if unknown := [name for name in given if space and name not in space.names()]:
        advice = "add it to spec.space, with one value if it is not to be tuned"
        raise FieldError("", f"sets {unknown[0]:.60}, which is no parameter; {advice}")
    if not given or not all(isinstance(each, Scalar) for each in given.values()):
        raise TypeError
    json.dumps(given, allow_nan=False)
    if not space:
        return dict(given)
    return {each.name: given.get(each.name, each.first()) for each in space.parameters}
