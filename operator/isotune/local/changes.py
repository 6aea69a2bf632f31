"""What keeps a manifest from continuing a local run, in words."""

from collections.abc import Iterator, Mapping, Sequence

from isotune.protocol.messages import Definition
from isotune.protocol.provenance import file_changes
from isotune.schema.expressions import Expression, all_hold
from isotune.schema.space import Parameter, Space, same
from isotune.schema.spec import Spec
from isotune.schema.trial import Candidate, Parameters

_FIXED = {
    **dict.fromkeys(("workload", "problems", "objective", "metrics"), True),
    "device": {"cores", "model"},
    "search": {"strategy", "seed", "warm_start"},
    "measurement": True,
    "isolation": {"policy"},
    "runner": {"env"},
}
_TIME_OUTS = {"measurement": {"timeout", "build_timeout"}}
_EXTENT = {"values", "min", "max", "step", "scale", "default"}


def in_definition(before: Spec, after: Spec, old: Definition, new: Definition) -> list[str]:
    """All but its space."""
    found_by_runner = {"problems": old.problems} if new.workload.chosen.finds_problems() else {}
    is_same = old == new.model_copy(update={"space": old.space, **found_by_runner})
    if is_same and before.runner.env == after.runner.env:
        return []
    one, other = (
        each.model_dump(mode="json", include=_FIXED, exclude=_TIME_OUTS)  # type: ignore[arg-type]
        for each in (before, after)
    )
    found = [f"{field} has changed" for field in _differing("spec", one, other)]
    if old.kind != new.kind:
        found.append(f"the device was {old.kind} and is now {new.kind}")
    found += file_changes(old.files, new.files)
    return found or ["what it uses from beside the manifest is in another place"]


def _differing(path: str, old: object, new: object) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differing(f"{path}.{name}", old.get(name), new.get(name))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for at, pair in enumerate(zip(old, new, strict=True)):
            yield from _differing(f"{path}[{at}]", *pair)
    elif not same(old, new):
        yield path


def in_space(old: Space, new: Space, taken: Sequence[Candidate]) -> list[str]:
    """None, if every candidate so far is in `new` too, and is the same program there."""
    before, after = ({each.name: each for each in space.parameters} for space in (old, new))
    found = [f"spec.space has gained {name}" for name in after if name not in before]
    found += [f"spec.space has lost {name}" for name in before if name not in after]
    found += [
        f"the {aspect} of {name} in spec.space has changed"
        for name in before
        if name in after
        for aspect, was in _meaning(before[name]).items()
        if not same(was, _meaning(after[name])[aspect])
    ]
    if found:
        return found
    default = _default(taken)
    if any(each.problem for each in taken):
        # Each problem has a default of its own, which no parameter's `default` could keep.
        default = {name: each.first() for name, each in before.items()}
        if moved := [name for name, each in after.items() if not same(each.first(), default[name])]:
            return [f"the default of {moved[0]} in spec.space has changed"]
        taken = [each for each in taken if not each.default or _is_in(before, each)]
    for name, each in after.items():
        is_given = each.default is not None and not same(each.default, before[name].default)
        if is_given and default and not same(each.default, default[name]):
            return [f"the default of {name} in spec.space has changed"]
    constraints = [Expression(text) for text in new.constraints]
    for candidate in taken:
        values = candidate.values
        if not (_is_in(after, candidate) and all_hold(constraints, candidate.values)):
            shown = " ".join(f"{name}={value}" for name, value in values.items())
            return [f"spec.space no longer holds trial {candidate.number} ({shown})"]
    return []


def _is_in(parameters: Mapping[str, Parameter], candidate: Candidate) -> bool:
    return all(each.allows(candidate.parameters[name]) for name, each in parameters.items())


def _meaning(parameter: Parameter) -> dict[str, object]:
    """All that decides what one of its values does. Among reals, 2 becomes 2.0."""
    return parameter.model_dump(exclude=_EXTENT) | {"type": parameter.is_real()}


def _default(taken: Sequence[Candidate]) -> Parameters | None:
    return next((each.parameters for each in taken if each.default and not each.problem), None)


def with_default(space: Space, taken: Sequence[Candidate]) -> Space:
    """A new first value must not displace the default: outputs and speedups rest on that one."""
    default = _default(taken)
    parameters = [
        each.model_copy(update={"default": default[each.name]})
        if default and not same(each.first(), default[each.name])
        else each
        for each in space.parameters
    ]
    return space.model_copy(update={"parameters": parameters})
