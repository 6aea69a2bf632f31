"""T1's ConfigurationSpace as `spec.space`."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from isotune.formats.t1.evaluation import Evaluator, Scope, parse
from isotune.formats.t1.problem import T1Error, T1Parameter, T1Problem
from isotune.formats.t1.rewriting import Rewriter, names_in
from isotune.schema.expressions import Expression, ExpressionError, Scalar
from isotune.schema.space import same, whole

_LONGEST_LIST = 4096
_KINDS: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "uint": (int,),
    "float": (int, float),
    "bool": (bool, int),
    "string": (str,),
}


class ImportedSpace:
    """The parameters, and what turns the file's other expressions into ones over them."""

    def __init__(self, problem: T1Problem, warnings: list[str]) -> None:
        self.warnings = warnings
        self.values: dict[str, list[Scalar]] = {}
        self.default: dict[str, Scalar] = {}
        self._reals: set[str] = set()
        evaluator = Evaluator()
        extents = problem.kernel_specification.problem_extents
        plain = Rewriter(evaluator, {}, {})
        sizes = [plain.rewrite(extent, "KernelSpecification.ProblemSize") for extent in extents]
        known = sizes and not any(isinstance(size, str) for size in sizes)
        constants = {"ProblemSize": sizes} if known else {}
        for index, parameter in enumerate(problem.configuration_space.tuning_parameters):
            field = f"ConfigurationSpace.TuningParameters[{index}]"
            if parameter.name in self.values:
                raise T1Error(f"{parameter.name} is given twice; keep one", f"{field}.Name")
            values = self._values(parameter, evaluator, constants, f"{field}.Values")
            self.values[parameter.name] = values
            self.default[parameter.name] = self._default(parameter, values, f"{field}.Default")
        self.rewriter = Rewriter(evaluator, self.values, constants)
        self._constraints = [
            self._constraint(condition.expression, f"ConfigurationSpace.Conditions[{index}]")
            for index, condition in enumerate(problem.configuration_space.conditions)
        ]

    def to_json(self) -> dict[str, Any]:
        parameters = [
            {"name": name}
            | _listed(values)
            | ({"type": "real"} if name in self._reals else {})
            | ({} if same(self.default[name], values[0]) else {"default": self.default[name]})
            for name, values in self.values.items()
        ]
        constraints = {"constraints": self._constraints} if self._constraints else {}
        return {"parameters": parameters} | constraints

    def expression(self, given: Scalar, field: str) -> Scalar:
        rewritten = self.rewriter.rewrite(given, field)
        if unknown := self.unknown_names(rewritten):
            raise T1Error(f"{unknown[0]} is no parameter; add it, or give a number", field)
        return rewritten

    def extent(self, given: int | str, field: str) -> int | str:
        """A size. One that can't be worked out becomes 1, for the user to put right."""
        rewritten = whole(self.rewriter.rewrite(given, field))
        if unknown := self.unknown_names(rewritten):
            problem = f"{unknown[0]} is no parameter"
        elif isinstance(rewritten, str) or (type(rewritten) is int and rewritten > 0):
            return rewritten
        else:
            problem = f"{rewritten} is no size"
        self.warnings.append(f"{field}: {problem}, so 1 stands in; put the real size in its place")
        return 1

    def unknown_names(self, rewritten: Scalar) -> list[str]:
        return sorted(names_in(rewritten) - set(self.values))

    def _values(
        self, parameter: T1Parameter, evaluator: Evaluator, constants: Scope, field: str
    ) -> list[Scalar]:
        listed: Any = parameter.values
        if isinstance(listed, str):
            try:
                listed = evaluator.value(parse(listed), constants)
            except ExpressionError as error:
                raise T1Error(str(error), field) from None
        if not (isinstance(listed, list) and listed and all(isinstance(v, Scalar) for v in listed)):
            raise T1Error('must list numbers, texts or booleans, as in "[1, 2, 4]"', field)
        values = list({(v, isinstance(v, bool)): v for v in map(whole, listed)}.values())
        is_whole = float not in map(type, values)
        if parameter.type == "float" and is_whole and float in map(type, listed):
            self._reals.add(parameter.name)
        if len(values) < len(listed):
            self.warnings.append(f"{field}: {parameter.name} repeats values; each is kept once")
        kinds = _KINDS.get(parameter.type, (bool, int, float, str))
        unsigned = parameter.type == "uint"
        if odd := [v for v in values if type(v) not in kinds or (unsigned and v < 0)]:
            self.warnings.append(
                f"{field}: {odd[0]!r} is no {parameter.type}, but is kept; check {parameter.name}"
            )
        return values

    def _default(self, parameter: T1Parameter, values: list[Scalar], field: str) -> Scalar:
        default = parameter.default
        if default is None:
            return values[0]
        if isinstance(default, list) and len(default) == 1:
            self.warnings.append(f"{field}: {parameter.name}'s is a list; its one item is used")
            default = default[0]
        found = [v for v in values if same(v, default)]
        found += [v for v in values if default in (v, str(v))]
        if not found:
            self.warnings.append(
                f"{field}: {default!r:.60} is not among the values of {parameter.name}; "
                f"{values[0]!r} is used"
            )
        return (found or values)[0]

    def _constraint(self, text: str, field: str) -> str:
        constraint = str(self.expression(text, f"{field}.Expression"))
        if not evaluate(constraint, self.default):
            shown = ", ".join(f"{n}={self.default[n]!r}" for n in sorted(names_in(constraint)))
            self.warnings.append(
                f"{field}: the defaults ({shown}) break the constraint {constraint!r}, so the "
                "first configuration that works will stand in; change a default"
            )
        return constraint


def evaluate(expression: int | str, configuration: Mapping[str, Scalar]) -> Scalar | None:
    """None where it is undefined."""
    try:
        return Expression(str(expression)).evaluate(configuration)
    except ExpressionError:
        return None


def _listed(values: list[Any]) -> dict[str, Any]:
    if len(values) > _LONGEST_LIST and all(type(value) is int for value in values):
        steps = {after - before for before, after in pairwise(values)}
        if len(steps) == 1 and min(steps) > 0:
            return {"min": values[0], "max": values[-1], "step": min(steps)}
    return {"values": values}
