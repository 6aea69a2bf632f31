"""A fused model as a list of calls on named buffers, with all sizes known."""

import contextlib
import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from numpy.typing import NDArray
from tvm import relax
from tvm.s_tir.meta_schedule.tune_context import _normalize_mod

from isotune_runner.workloads.tvm.model import fusion
from isotune_runner.workloads.tvm.model.onnx_file import Shapes, mistake, with_two_sizes
from isotune_runner.workloads.tvm.scheduling.computation import TensorParameter
from isotune_runner.workloads.tvm.scheduling.messages import summarize

# So that isotune table fits 80 columns.
_LONGEST_NAME = 30
_DTYPES = re.compile(r"bool|float(16|32|64)|u?int(8|16|32|64)")
_DYNAMIC = ("Compress", "If", "Loop", "NonMaxSuppression", "NonZero", "Scan", "Unique")
_OTHERS = "export the model without it"
_ADVICE = "isotune needs sizes that are known before the model runs, and no branches or loops"


@dataclass
class Subgraph:
    name: str
    function: Any
    """As MetaSchedule would store it."""
    calls: int = 0


@dataclass(frozen=True)
class Call:
    subgraph: int
    buffers: tuple[str, ...]
    """Its inputs, then its outputs."""


@dataclass
class Graph:
    inputs: dict[str, TensorParameter] = field(default_factory=dict)
    outputs: dict[str, TensorParameter] = field(default_factory=dict)
    """Both are by their names in the model, and in its order. Each names its buffer."""
    weights: dict[str, NDArray[Any]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    """In bytes, of each buffer that a call writes."""
    subgraphs: list[Subgraph] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


def graph_of(model: Any, shapes: Shapes, panel: int) -> Graph:
    torn = with_two_sizes(model, shapes)
    with (
        contextlib.redirect_stdout(printed := io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        try:
            module = fusion.fused(model, shapes, panel)
        except Exception as error:  # TVM raises its errors as any of Python's built-in types.
            blamed = re.findall(r"Error converting operator (\S+),", printed.getvalue())
            blamed += [each.op_type for each in model.graph.node if each.op_type in _DYNAMIC]
            what = f"its operator {blamed[0]}" if blamed else "it"
            if torn:
                raise mistake(f"{torn}; give it one size", "inputShapes") from None
            raise mistake(
                f"TVM can't import {what} ({summarize(error):.300}); export the model with other "
                "operators, and with sizes that don't depend on its data"
            ) from None
    reader = _Reader(module)
    graph = reader.read([*shapes], [each.name for each in model.graph.output])
    if not graph.calls:
        raise mistake("it computes nothing from its inputs, so there is nothing to tune")
    return graph


class _Reader:
    def __init__(self, module: Any) -> None:
        self._module, self._graph = module, Graph()
        self._values: dict[Any, Any] = {}
        """For each variable or constant, its buffer's name, or a list of such."""
        self._numbers: dict[str, int] = {}

    def read(self, inputs: Sequence[str], outputs: Sequence[str]) -> Graph:
        main, graph = self._module["main"], self._graph
        for number, (name, parameter) in enumerate(zip(inputs, main.params, strict=True)):
            self._values[parameter] = f"input{number}"
            graph.inputs[name] = _tensor(f"input{number}", parameter.ty, name)
        for binding in (each for block in main.body.blocks for each in block.bindings):
            self._values[binding.var] = self._value(binding.value)
        result = main.body.body
        if len(buffers := [*_flat(self._value(result))]) != len(outputs):
            named = " or ".join(outputs)
            raise mistake(f"its output {named:.200} is a sequence; export each tensor by itself")
        found = zip(outputs, buffers, _types(result.ty), strict=True)
        graph.outputs = {name: _tensor(buffer, kind, name) for name, buffer, kind in found}
        return graph

    def _value(self, value: Any) -> Any:
        if isinstance(value, tvm.ir.GenericConst) and value not in self._values:
            self._values[value] = name = f"weight{len(self._graph.weights)}"
            self._graph.weights[name] = value.value.numpy()
        if isinstance(value, tvm.ir.GenericConst | relax.Var):
            return self._values[value]
        if isinstance(value, relax.Tuple):
            return [self._value(each) for each in value.fields]
        if isinstance(value, relax.TupleGetItem):
            return self._value(value.tuple_value)[value.index]
        what = getattr(getattr(value, "op", None), "name", type(value).__name__)
        if what == "relax.reshape":
            return self._value(value.args[0])
        if what != "relax.call_tir" or len(value.args) != 2:
            raise mistake(f"its operator {what.removeprefix('relax.')} is not supported; {_OTHERS}")
        written, graph = [], self._graph
        for kind in _types(value.ty):
            tensor = _tensor(f"buffer{len(graph.sizes)}", kind, value.args[0].name_hint)
            graph.sizes[tensor.name] = math.prod(tensor.shape) * np.dtype(tensor.dtype).itemsize
            written.append(tensor.name)
        number = self._subgraph(value.args[0].name_hint)
        graph.subgraphs[number].calls += 1
        graph.calls.append(Call(number, (*self._value(value.args[1]), *written)))
        return written if isinstance(value.ty, relax.TupleType) else written[0]

    def _subgraph(self, name: str) -> int:
        if name in self._numbers:
            return self._numbers[name]
        function, known = _normalize_mod(self._module[name])["main"], self._graph.subgraphs
        if re.search(r"call_packed|call_extern", function.script()):
            raise mistake(f"its operator {name} needs TVM's own runtime; {_OTHERS}")
        same = (n for n, e in enumerate(known) if tvm_ffi.structural_equal(e.function, function))
        number = self._numbers[name] = next(same, len(known))
        if number == len(known):
            operators = [re.sub(r"\d+$", "", each) for each in name.split("_")]
            kept = [each for each in operators if each not in ("fused", "fast", "tir")]
            title = re.sub(r"\W", "", "_".join(kept), flags=re.ASCII)
            if len(title) > _LONGEST_NAME:
                title = title[: _LONGEST_NAME + 1].rsplit("_", 1)[0]
            known.append(Subgraph(f"{title}_{number}", function))
        return number


def _tensor(buffer: str, kind: Any, owner: str) -> TensorParameter:
    try:
        shape = tuple(int(extent) for extent in kind.shape.values)
    except (AttributeError, TypeError, ValueError):
        raise mistake(f"the shape of {owner} depends on the data; {_ADVICE}") from None
    if not (_DTYPES.fullmatch(dtype := str(kind.dtype)) and all(shape)):
        raise mistake(
            f"{owner} is {dtype} {[*shape]}; use types that NumPy has, and no empty tensor"
        )
    return TensorParameter(buffer, shape, dtype)


def _flat(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    else:
        for each in value:
            yield from _flat(each)


def _types(kind: Any) -> list[Any]:
    if isinstance(kind, relax.TupleType):
        return [each for inner in kind.fields for each in _types(inner)]
    return [kind]
