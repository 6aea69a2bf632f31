"""Reads launches and scratch buffers out of the host function that TVM would have compiled."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import tvm
from tvm import tirx

from isotune.schema.trial import Outcome
from isotune_runner.build.program import Extents, Launch
from isotune_runner.errors import CandidateError

_DYNAMIC_SHARED_MEMORY = "tirx.use_dyn_shared_memory"
_GEOMETRY = {f"{level}.{axis}" for level in ("blockIdx", "threadIdx") for axis in "xyz"}


def read(host: Any, names: Sequence[str]) -> tuple[tuple[Launch, ...], dict[str, int]]:
    """`names` are those of the host function's parameters. Returns launches and scratch sizes."""
    buffers = dict(zip(host.params, names, strict=True))
    launches = []
    scratch: dict[str, int] = {}
    for statement in _flatten(host.body):
        if isinstance(statement, tirx.AllocBuffer):
            # No parameter's name holds a colon, nor can TVM's own names be trusted to differ.
            name = f"scratch{len(scratch)}:{statement.buffer.name}"
            buffers[statement.buffer] = name
            scratch[name] = size_in_bytes(statement.buffer)
        elif isinstance(statement, tirx.DeclBuffer):
            buffers[statement.buffer] = _name(statement.data, buffers)
        elif isinstance(statement, tirx.Evaluate) and _calls(statement.value, "call_ffi_kernel"):
            launches.append(_launch(statement.value, buffers))
        else:
            raise _unsupported("work on the host", statement)
    return tuple(launches), scratch


def size_in_bytes(buffer: Any) -> int:
    return math.prod(int(extent) for extent in buffer.shape) * int(buffer.dtype.itemsize)


def _flatten(statement: Any) -> Iterator[Any]:
    if isinstance(statement, tirx.SeqStmt):
        for each in statement.seq:
            yield from _flatten(each)
    elif isinstance(statement, tirx.AttrStmt):
        yield from _flatten(statement.body)
    else:
        yield statement


def _launch(call: Any, buffers: dict[Any, str]) -> Launch:
    kernel, *values = call.args
    tags = list(call.attrs.launch_params)
    if not _GEOMETRY.issuperset(set(tags) - {_DYNAMIC_SHARED_MEMORY}):
        raise _unsupported("a special kind of launch", call)
    split = len(values) - len(tags)
    given = {tag: int(value) for tag, value in zip(tags, values[split:], strict=True)}

    def extents(level: str) -> Extents:
        x, y, z = (given.get(f"{level}.{axis}", 1) for axis in "xyz")
        return x, y, z

    return Launch(
        kernel=str(kernel.value),
        arguments=tuple(_name(value, buffers) for value in values[:split]),
        grid=extents("blockIdx"),
        block=extents("threadIdx"),
        shared_memory=given.get(_DYNAMIC_SHARED_MEMORY, 0),
    )


def _name(pointer: Any, buffers: dict[Any, str]) -> str:
    if not (_calls(pointer, "buffer_data") and pointer.args[0] in buffers):
        raise _unsupported("an argument that is not a whole buffer", pointer)
    return buffers[pointer.args[0]]


def _calls(expression: Any, builtin: str) -> bool:
    if not (isinstance(expression, tvm.ir.Call) and isinstance(expression.op, tvm.ir.Op)):
        return False
    return bool(expression.op.name == f"tirx.{builtin}")


def _unsupported(what: str, node: Any) -> CandidateError:
    line = next((line for line in str(node).splitlines() if line and line[0] != "#"), "")
    return CandidateError(
        Outcome.BUILD_FAILED, f"the schedule needs {what}, not only launches: {line[:200]}"
    )
