"""T1's FillType, FillValue and DataSource as a `fill` or an `expect`."""

import ast

from isotune.formats.t1.problem import T1Contents, T1Error
from isotune.formats.t1.space import ImportedSpace
from isotune.schema.expressions import Expression, Scalar


def fill(
    contents: T1Contents, dtype: str, shape: list[int | str], space: ImportedSpace, field: str
) -> Scalar | None:
    """None if it can't be imported."""
    value = space.expression(contents.fill_value or 0, f"{field}.FillValue")
    extents = f"({', '.join(map(str, shape))},)"
    code: Scalar
    match contents.fill_type:
        case "Constant" | None:
            is_given = contents.constant(field) is not None
            return value if is_given and _is_numpy_code(value) else None
        case "Random" if isinstance(value, str) or value <= 0 or dtype == "bool":
            return "random"
        case "Random":
            draw = "uniform" if "float" in dtype else "integers"
            code = f"rng.{draw}(0, {value}, {extents})"
        case "Generator" if len(shape) == 1:
            try:
                element = space.rewriter.rewrite(contents.data_source, field)
            except T1Error:
                return None
            if set(space.unknown_names(element)) - {"i"} or not _is_numpy_code(element):
                return None
            code = f"np.array([{element} for i in range({shape[0]})])"
        case _:
            return None
    return code if all(map(_is_numpy_code, shape)) else None


def _is_numpy_code(rewritten: Scalar) -> bool:
    """NumPy code has Python's functions, and not a manifest's `cdiv` or `sqrt`."""
    nodes = ast.walk(Expression(str(rewritten)).tree)
    called = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    return called <= {"min", "max", "abs"}
