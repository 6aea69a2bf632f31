"""A user's functions in a worker, and the inputs and right outputs that they give."""

import contextlib
import hashlib
import itertools
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Outcome, Parameters
from isotune.schema.workloads.python import PythonWorkload
from isotune_runner.check import problem_cache, sensitivity, tolerances
from isotune_runner.check.comparison import widened
from isotune_runner.devices.monitor import Monitor
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from isotune_runner.measure.loader import BuiltCandidate
from isotune_runner.workloads.python import libraries, snapshots
from isotune_runner.workloads.python.comparison import Answers, Types
from isotune_runner.workloads.python.device_clock import DeviceClock
from isotune_runner.workloads.python.device_use import DeviceUseCheck
from isotune_runner.workloads.python.faults import describe, outcome_of
from isotune_runner.workloads.python.functions import Function
from isotune_runner.workloads.python.spare_inputs import SpareInputs

INPUTS, OUTPUTS = "inputs", "outputs"
DRAWS = (0, 1)
"""The inputs that a candidate is timed on, and those of the second check. These are kept.

Each later draw is used once, so that no function can have seen it."""


@dataclass(frozen=True)
class FunctionCall(BuiltCandidate):
    standard: Parameters
    """The configuration that gives the right outputs where no reference does."""
    types: Types
    """Of the default configuration's outputs, where that is not what gives the right ones."""


class FunctionProblems:
    def __init__(
        self, workload: PythonWorkload, files: Path, seed: int, monitor: Monitor, sampling: Sampling
    ) -> None:
        self._sampling, self._new_draws = sampling, itertools.count(len(DRAWS))
        self._seed, self.wait = seed, monitor.synchronizer() or (lambda: None)
        os.chdir(files)
        sys.path.insert(0, str(files))
        # Before the user's files, which may open the device.
        self.use = DeviceUseCheck(monitor.use_detector() if sampling.require_device else None)
        with self.use.shared_step():
            self.functions = {
                role: self._load(role, reference, files)
                for role, reference in workload.functions().items()
            }
        self.spare, self.clock = SpareInputs(), DeviceClock(monitor)
        self.output_blocks: list[tuple[str, int]] = []

    def _load(self, role: str, reference: str, files: Path) -> Function:
        return Function(role, reference, files)

    def reuses_inputs(self, call: FunctionCall) -> bool:
        return bool(call.candidate.problem)

    def require_fit(self, call: FunctionCall) -> None:
        """Makes sure that the functions fit each other."""
        parameters = call.candidate.values
        self.functions[INPUTS].require_fit([self._seed], parameters)
        inputs = self.inputs(call)
        for role, function in self.functions.items():
            if role != INPUTS:
                function.require_fit([inputs, None] if role == "check" else inputs, parameters)

    def complete(self, call: FunctionCall) -> bool:
        """Stores what checking the call needs, and tells if anything was missing."""
        if "check" in self.functions:
            if is_missing := not _inputs_file(call, 1).exists():
                self.inputs(call, 1)
            return is_missing
        missing = [draw for draw in DRAWS if not self._answers_file(call, draw).exists()]
        for draw in missing:
            self._store_answers(call, draw)
        return bool(missing)

    @contextlib.contextmanager
    def new_draw(self, call: FunctionCall) -> Iterator[int]:
        try:
            yield (draw := next(self._new_draws))
        finally:
            _inputs_file(call, draw).unlink(missing_ok=True)

    def elements(self, call: FunctionCall) -> int:
        """Of its inputs."""
        if not _inputs_file(call, 0).exists():
            self.inputs(call)
        leaves = self.stored_inputs(call, 0).values()
        return sum(each.numbers.size for each in leaves if each.numbers is not None)

    def default_types(self, call: FunctionCall) -> Types:
        function, inputs = self.functions["function"], self.inputs(call)
        found = self._outputs_of(function, self._standard(call), inputs)
        return {path: leaf.kind for path, leaf in found.items()}

    def right_outputs(self, call: FunctionCall, inputs: tuple[Any, ...]) -> snapshots.Snapshot:
        function, given = self._judge(call)
        found = self._outputs_of(function, given, inputs)
        if path := next((path for path, leaf in found.items() if not leaf.comparable), None):
            raise WorkloadError(
                f"{function.field}: {path} is a {found[path].kind}, which can't be compared; "
                "return arrays, tensors or numbers, or give a check"
            )
        return found

    def with_sensitivity(self, call: FunctionCall, draw: int, right: snapshots.Snapshot) -> Answers:
        stored = self.stored_inputs(call, draw)
        inputs, answers = _arrays(stored), _arrays(right, tolerances.is_inexact)
        if not answers or tolerances.are_given(self._sampling):
            return Answers(right)

        def reference(moved: sensitivity.Arrays) -> sensitivity.Arrays | None:
            given = self.inputs(call, draw)
            # Whatever it makes of inputs that it was not written for says nothing of a candidate.
            with contextlib.suppress(CandidateError), self.blaming():
                for path, each in snapshots.leaves(given, INPUTS):
                    if path in moved and (was := stored[path].numbers) is not None and was.ndim:
                        libraries.overwrite(each, moved[path])
                return _arrays(self._outputs_of(*self._judge(call), given), tolerances.is_inexact)
            return None

        kinds = [leaf.kind for leaf in (*stored.values(), *right.values()) if leaf.text is None]
        found = sensitivity.measure(reference, inputs, answers, tolerances.step(kinds))
        return Answers(right, found, max((each.size for each in inputs.values()), default=1))

    def answers(self, call: FunctionCall, draw: int) -> Answers:
        found: Answers = problem_cache.load(self._answers_file(call, draw))
        return found

    def stored_inputs(self, call: FunctionCall, draw: int) -> snapshots.Snapshot:
        found: snapshots.Snapshot = problem_cache.load(_inputs_file(call, draw))
        return found

    def inputs(self, call: FunctionCall, draw: int = 0) -> tuple[Any, ...]:
        """Made anew, so that they lie in memory as the user meant, with the first time's values."""
        maker, inputs = self.functions[INPUTS], self.unchecked_inputs(call, draw)
        with self.blaming(f"{maker.field} raised "):
            if not (file := _inputs_file(call, draw)).exists():
                problem_cache.save(snapshots.take(inputs, INPUTS), file)
            else:
                first = self.stored_inputs(call, draw)
                if not snapshots.restore(snapshots.changed(inputs, INPUTS, first), first):
                    raise WorkloadError(
                        f"{maker.field}: it gave other inputs for the same seed; make new ones on "
                        "each call, and draw all that is random from the seed"
                    )
            self.wait()
        return inputs

    def unchecked_inputs(self, call: FunctionCall, draw: int = 0) -> tuple[Any, ...]:
        maker, seed = self.functions[INPUTS], self._seed ^ draw
        with self.blaming(f"{maker.field} raised "), self.use.shared_step():
            libraries.seed_generators(seed)
            made = maker.call(seed, **maker.named(call.candidate.values))
            if made is None:
                raise WorkloadError(f"{maker.field}: it returned None; return a tuple of inputs")
            self.wait()
        return _as_tuple(made)

    def note_blocks(self, returned: Any) -> None:
        blocks = (libraries.block(each) for _, each in snapshots.leaves(returned, OUTPUTS))
        self.output_blocks = [each for each in blocks if each]

    @contextlib.contextmanager
    def blaming(self, preface: str = "") -> Iterator[None]:
        try:
            yield
        except (CandidateError, Unavailable, WorkloadError):
            raise
        except BaseException as error:
            outcome = outcome_of(error)
            # A library may keep what it had allocated, or be left half way.
            spoils = outcome is Outcome.OUT_OF_MEMORY
            try:
                self.wait()
            except CandidateError:
                spoils = True
            message = preface + describe(error)
            raise CandidateError(outcome, message, spoils_process=spoils) from None

    def _outputs_of(
        self, function: Function, given: Parameters, inputs: tuple[Any, ...]
    ) -> snapshots.Snapshot:
        with self.blaming(f"{function.field}, in giving the right outputs, raised "):
            returned = function.given(given)(*inputs)
            self.wait()
            self.note_blocks(returned)
            return snapshots.take(outputs(returned, inputs), OUTPUTS)

    def _store_answers(self, call: FunctionCall, draw: int) -> None:
        found = self.with_sensitivity(call, draw, self.right_outputs(call, self.inputs(call, draw)))
        file = call.problem_file
        for other in file.parent.glob(f"{file.name}.answers{draw}-*"):
            other.unlink()
        problem_cache.save(found, self._answers_file(call, draw))

    def _answers_file(self, call: FunctionCall, draw: int) -> Path:
        function, given = self._judge(call)
        digest = hashlib.sha256(json.dumps(function.deciding(given), sort_keys=True).encode())
        return call.problem_file.with_suffix(f".answers{draw}-{digest.hexdigest()[:32]}")

    def _judge(self, call: FunctionCall) -> tuple[Function, Parameters]:
        if reference := self.functions.get("reference"):
            return reference, call.candidate.values
        return self.functions.get("baseline") or self.functions["function"], self._standard(call)

    def _standard(self, call: FunctionCall) -> Parameters:
        return call.standard | self.functions[INPUTS].named(call.candidate.values)


def _arrays(
    found: snapshots.Snapshot, is_wanted: Callable[[str], bool] = bool
) -> dict[str, sensitivity.Array]:
    """With at least one axis, and in types that NumPy can work in."""
    return {
        path: widened(np.atleast_1d(leaf.numbers))
        for path, leaf in found.items()
        if leaf.numbers is not None and leaf.numbers.size and is_wanted(leaf.kind)
    }


def _inputs_file(call: FunctionCall, draw: int) -> Path:
    return call.problem_file.with_suffix(f".{INPUTS}{draw}")


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def outputs(returned: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """A function that returns nothing has left its outputs in its inputs."""
    if returned is None:
        return inputs
    return (returned,) if libraries.is_list_of_numbers(returned) else _as_tuple(returned)
