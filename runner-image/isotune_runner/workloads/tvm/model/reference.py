"""onnxruntime's answers to valid inputs, and its time for them."""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.protocol.messages import Definition
from isotune_runner.check import problem_cache, tolerances
from isotune_runner.check.problem import GUARD_ZONE, Argument, Problem
from isotune_runner.workloads.tvm.model import indices, onnx_file
from isotune_runner.workloads.tvm.model.workload import ScheduledModel
from isotune_runner.workloads.tvm.scheduling.computation import TensorParameter

Arrays = dict[str, NDArray[Any]]

# Of an element, and of a typical one. Errors add up through many layers.
_ERROR = {True: 2e-2, False: 1e-3}
_FEWEST_RUNS, _MOST_RUNS, _ENOUGH_SECONDS = 5, 200, 1.0
_ERRORS_ONLY = 3


def write_problem(model: ScheduledModel, definition: Definition, file: Path) -> list[str]:
    """Leaves the whole model's inputs, weights and right outputs in `file`. Returns doubts."""
    graph, session = model.graph, _session(model, threads=1)
    weights = [Argument(name, each, constant=True) for name, each in graph.weights.items()]
    is_half = any(each.dtype == np.float16 for each in graph.weights.values())
    draws, doubts = [], []
    for draw in range(2):
        given, outputs = valid_inputs(model, definition.seed + draw, masks=bool(draw)), {}
        for (name, tensor), right in zip(graph.outputs.items(), _run(session, given), strict=True):
            _require_alike(name, tensor, np.asarray(right))
            if tensor.name in graph.sizes:
                each = _output(tensor.name, np.asarray(right), is_half)
                outputs[tensor.name] = tolerances.overridden(each, definition.sampling)
                doubts += [name] * (not np.any(right) or not np.isfinite(right).all())
        inputs = [Argument(graph.inputs[n].name, each, constant=True) for n, each in given.items()]
        draws.append((*inputs, *weights, *outputs.values()))
    problem_cache.save(Problem(draws[0], "Reference", draws[1], GUARD_ZONE), file)
    return [
        f"For random inputs the model's output {name} is all zero or not finite, so checking it "
        "against onnxruntime's says little."
        for name in dict.fromkeys(doubts)
    ]


def latency(model: ScheduledModel, seed: int, threads: int) -> float:
    session, given, samples = _session(model, threads), valid_inputs(model, seed), list[float]()
    _run(session, given)
    while len(samples) < _FEWEST_RUNS or (
        sum(samples) < _ENOUGH_SECONDS and len(samples) < _MOST_RUNS
    ):
        start = time.perf_counter()
        _run(session, given)
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def valid_inputs(model: ScheduledModel, seed: int, masks: bool = False) -> Arrays:
    """Indices and pixels are random within their ranges. Any other whole number is 1, or with
    `masks` 0 or 1."""
    rng, found = np.random.default_rng(seed % 2**64), {}
    uses = indices.uses_of(str(model.spec.model), model.shapes)
    for name, tensor in model.graph.inputs.items():
        values: Any = np.ones(tensor.shape)
        if tensor.dtype.startswith("float"):
            values = rng.uniform(-1, 1, tensor.shape)
        elif name in uses.unbounded:
            values = np.zeros(tensor.shape)
        elif name in uses.extents:
            values = rng.integers(0, uses.extents[name], tensor.shape)
        elif name in uses.divisors:
            values = rng.integers(1, 4, tensor.shape)
        elif tensor.dtype.endswith("int8"):
            values = rng.integers(0, 256, tensor.shape)
        elif masks and tensor.shape:
            values[..., 1:] = rng.integers(0, 2, values[..., 1:].shape)  # No row is all masked.
        found[name] = np.asarray(values).astype(tensor.dtype)
    return found


def _require_alike(name: str, ours: TensorParameter, right: NDArray[Any]) -> None:
    if (ours.dtype, ours.shape) != (right.dtype.name, right.shape):
        raise onnx_file.mistake(
            f"TVM makes its output {name} {ours.dtype} {[*ours.shape]}, and onnxruntime "
            f"{right.dtype} {[*right.shape]}; export it with another opset or other operators"
        )


def _output(name: str, right: NDArray[Any], is_half: bool) -> Argument:
    if right.dtype.kind != "f":
        return Argument(name, np.asarray(~right), right)
    wide = right.astype(np.result_type(right.dtype, np.float32))
    finite, error = wide[np.isfinite(wide)], _ERROR[is_half or right.dtype == np.float16]
    # The median, since a mask's large constant would swamp a mean.
    typical = float(np.median(abs(finite[finite != 0]))) if finite.any() else 0.0
    return Argument(name, np.full_like(right, np.nan), wide, error, error * typical)


def _session(model: ScheduledModel, threads: int) -> Any:
    import onnxruntime  # It starts threads, so not in the builders' parent.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = _ERRORS_ONLY
    try:
        return onnxruntime.InferenceSession(model.spec.model, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise _cannot(error) from None


def _run(session: Any, given: Arrays) -> Any:
    try:
        return session.run(None, given)
    except Exception as error:
        raise _cannot(error) from None


def _cannot(error: Exception) -> Exception:
    return onnx_file.mistake(
        f"onnxruntime, which gives the right answers, can't run it ({error!s:.500}); "
        "correct the model or inputShapes"
    )
