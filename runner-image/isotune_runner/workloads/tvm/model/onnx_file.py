"""Reads a model's file, and the shapes of its inputs. It needs ONNX, but not TVM."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.errors import WorkloadError

Shapes = dict[str, list[int]]

_STRING = 8  # onnx.TensorProto's


def mistake(message: str, field: str = "model") -> WorkloadError:
    return WorkloadError(f"spec.workload.tvm.{field}: {message}")


def read(file: str) -> Any:
    import onnx

    if not os.path.isfile(file):  # noqa: PTH113 (Path's raises on a name that is too long)
        advice = "in a cluster, mount it with spec.runner.volumes, and give its absolute path"
        raise mistake(f"there is no file {file}; {advice}")
    try:
        model = onnx.load(file, format="protobuf", load_external_data=False)
    except OSError as error:
        raise mistake(f"can't read {file}: {error.strerror}") from None
    except Exception:
        model = None
    if not (model and model.graph.node and model.graph.output and model.opset_import):
        raise mistake(
            f"{file} is not a whole ONNX model. It may be cut short, compressed, or a Git LFS "
            "pointer; download or export it again"
        )
    return model


def with_weights(file: str) -> Any:
    import onnx

    model = read(file)
    try:
        onnx.load_external_data_for_model(model, str(Path(file).parent))
    except Exception as error:
        advice = "put the whole of it beside the model, as a plain file"
        raise mistake(
            f"the external data of {file} can't be read ({error!s:.400}); {advice}"
        ) from None
    return model


def files_of(spec: TvmWorkload) -> list[Path]:
    """The model's own, and those of its external data. Loading it tells of any fault."""
    assert spec.model
    found = [Path(spec.model)]
    with contextlib.suppress(WorkloadError, ImportError):
        entries = (e for tensor in _tensors(read(spec.model).graph) for e in tensor.external_data)
        found += sorted({found[0].parent / e.value for e in entries if e.key == "location"})
    return [each for each in found if os.path.isfile(each)]  # noqa: PTH113


def digest(spec: TvmWorkload) -> str:
    whole = hashlib.sha256()
    for path in files_of(spec):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: whole)
    return whole.hexdigest()


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (each for node in graph.node for each in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for inner in (attribute.g, *attribute.graphs):
            yield from _tensors(inner)


def inputs_of(model: Any) -> list[Any]:
    weights = {each.name for each in model.graph.initializer}
    return [each for each in model.graph.input if each.name not in weights]


def input_shapes(model: Any, given: Mapping[str, Sequence[int]]) -> Shapes:
    """Of every input, in the model's order."""
    inputs = {each.name: each.type.tensor_type for each in inputs_of(model)}
    for each in (*inputs_of(model), *model.graph.output):
        kind = each.type.WhichOneof("value") or "tensor_type"
        if kind != "tensor_type" or each.type.tensor_type.elem_type == _STRING:
            what = "text" if kind == "tensor_type" else f"of {kind.replace('_', ' ')}"
            raise mistake(f"{each.name} is {what}; export the model with only tensors of numbers")
    if unknown := [name for name in given if name not in inputs]:
        known = ", ".join(inputs)
        raise mistake(f"the model has no input {unknown[0]}; it has {known:.400}", "inputShapes")
    shapes, sizes = {}, dict[str, int]()
    for name, kind in inputs.items():
        if name in given:
            pairs = zip(kind.shape.dim, given[name], strict=False)
            for symbol, size in ((e.dim_param, n) for e, n in pairs if e.dim_param):
                sizes.setdefault(symbol, size)
    for name, kind in inputs.items():
        declared = [e.dim_value if e.dim_value > 0 else e.dim_param or "?" for e in kind.shape.dim]
        if any(each.HasField("dim_value") and not each.dim_value for each in kind.shape.dim):
            raise mistake(f"its input {name} is empty, which TVM can't compile; export it without")
        shown = f"[{', '.join(map(str, declared))}]"
        shape = [*given.get(name, [sizes.get(each, each) for each in declared])]
        has_rank = kind.HasField("shape")
        if unsized := [e for e in shape if isinstance(e, str)] or ["?"] * (
            not has_rank and name not in given
        ):
            example = [1 if isinstance(each, str) else each for each in shape]
            advice = f"give its shape, as in {{{name}: {example}}}"
            raise mistake(
                f"{name} is {shown}, and {unsized[0]} has no size; {advice}", "inputShapes"
            )
        fits = all(isinstance(a, str) or a == b for a, b in zip(declared, shape, strict=False))
        if has_rank and not (fits and len(declared) == len(shape)):
            raise mistake(f"{name} is {shown} in the model, so it can't be {shape}", "inputShapes")
        shapes[name] = shape
    return shapes


def with_two_sizes(model: Any, shapes: Shapes) -> str | None:
    """Names a dimension to which inputs give different sizes. Some models work all the same."""
    first: dict[str, tuple[int, str]] = {}
    for each in inputs_of(model):
        for axis, size in zip(each.type.tensor_type.shape.dim, shapes[each.name], strict=False):
            other, where = first.setdefault(axis.dim_param, (size, each.name))
            if axis.dim_param and other != size:
                return f"{axis.dim_param} is {other} in {where}, but {size} in {each.name}"
    return None
