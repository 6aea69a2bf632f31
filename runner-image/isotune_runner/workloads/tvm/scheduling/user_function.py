"""A user's own computation, from `FILE.py:NAME`."""

import re
from pathlib import Path
from typing import Any

import tvm
from tvm import te, tirx

from isotune_runner.build import user_modules
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads.tvm.scheduling import unscheduled
from isotune_runner.workloads.tvm.scheduling.computation import Computation, blocks, parameters_of
from isotune_runner.workloads.tvm.scheduling.messages import summarize

_KINDS = "a PrimFunc, an IRModule, a list of TE tensors, or a function that returns one of these"
_DTYPES = re.compile(r"bool|float(16|32|64)|u?int(8|16|32|64)")


def define(reference: str, folder: Path, fast_math: bool) -> Computation:
    file, _, name = reference.rpartition(":")
    function = _as_function(_evaluate(folder, file, name), name)
    _check(function, name)
    function = function.with_attr({"global_symbol": "main", "tirx.noalias": True})
    try:
        on_host = unscheduled.UnscheduledReference(function, fast_math)
    except Exception as error:
        raise _mistake(
            f"TVM can't build {name} as written for the host, which gives the right answers "
            f"({summarize(error)}); remove thread bindings and whatever else only a GPU has"
        ) from error
    identifier = re.sub(r"[^A-Za-z0-9_]", "_", name)
    return Computation(identifier, function, parameters_of(function), on_host.problem)


def _mistake(message: str) -> WorkloadError:
    return WorkloadError(f"spec.workload.tvm.function: {message}")


def _evaluate(folder: Path, file: str, name: str) -> Any:
    folder = folder.absolute()
    path = folder / file
    if not path.is_file():
        raise _mistake(f"the run has no file {file}; put it beside the manifest or in spec.files")
    try:
        with user_modules.ahead_of_libraries(path, folder):
            names = vars(user_modules.load(path, folder))
            value = names.get(name)
            if callable(value) and not isinstance(value, tvm.runtime.Object | te.Tensor):
                value = value()
    except (Exception, SystemExit) as error:
        place = user_modules.location(error, folder)
        raised = f"raised {type(error).__name__}: {summarize(error)}"
        raise _mistake(f"{f'{place},' if place else file} {raised}; correct the file") from error
    if name not in names:
        raise _mistake(f"{file} defines no {name}; name {_KINDS}")
    return value


def _as_function(value: Any, name: str) -> Any:
    if isinstance(value, tvm.IRModule):
        if len(value.functions) != 1:
            raise _mistake(f"{name} holds {len(value.functions)} functions; give it exactly one")
        (value,) = value.functions.values()
    if isinstance(value, tirx.PrimFunc):
        return value
    if isinstance(value, list | tuple) and value and all(isinstance(t, te.Tensor) for t in value):
        try:
            return te.create_prim_func(list(value))
        except Exception as error:
            raise _mistake(
                f"TVM can't make a function of {name} ({summarize(error)}); "
                "list every placeholder, then the outputs"
            ) from error
    raise _mistake(f"{name} gave a {type(value).__name__}; it must be {_KINDS}")


def _check(function: Any, name: str) -> None:
    for parameter in function.params:
        which = f"parameter {parameter.name} of {name}"
        if not isinstance(parameter.ty, tirx.BufferType):
            raise _mistake(f"{which} is not a buffer; make it a constant in the function")
        if not all(isinstance(each, tirx.IntImm) and each.value > 0 for each in parameter.shape):
            raise _mistake(f"{which} has the shape {parameter.shape}; use fixed, positive sizes")
        if not _DTYPES.fullmatch(str(parameter.dtype)):
            raise _mistake(f"{which} is {parameter.dtype}; use a type that NumPy has")
    if not any(block.iter_vars or block.writes for block in blocks(function)):
        raise _mistake(
            f"{name} has no block to schedule; compute a tensor, or in TVMScript put each "
            "stage in a T.sblock under @T.prim_func(s_tir=True)"
        )
    if not unscheduled.written_parameters(function):
        raise _mistake(f"{name} writes none of its parameters; add the output to them")
