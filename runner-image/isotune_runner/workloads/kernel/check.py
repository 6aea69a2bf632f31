"""`check`: a user's verdict on the arguments as a run left them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.protocol.warning_codes import CodedWarning
from isotune_runner.check import wrong_answers
from isotune_runner.check.problem import Read
from isotune_runner.errors import WorkloadError
from isotune_runner.measure.loaded_program import LoadedProgram
from isotune_runner.workloads.kernel import dtypes
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.contents import Arrays
from isotune_runner.workloads.kernel.numpy_code import NumpyCode, generator, names_in


@dataclass(frozen=True)
class NumpyCheck:
    code: NumpyCode
    configuration: Configuration
    seed: int

    def __call__(self, read: Read) -> str | None:
        try:
            return self._verdict(self._arrays(read))
        except WorkloadError as error:
            if error.__cause__ is None:
                raise
            raised = error.__cause__
        # A wrong result can break right code, as a wild index does. Code that breaks on zeros too
        # is itself at fault, and raises here.
        self._verdict(self._arrays(read, zero_results=True))
        return f"check raised {type(raised).__name__} on these results: {raised}"

    def test(self, loaded: LoadedProgram) -> list[CodedWarning]:
        """Feeds it wrong results, made from those of a run that it has just passed."""
        doubts = []
        for each in loaded.buffers_of_problem.problem.arguments:
            if not each.constant and each.expected is None:
                right = dtypes.widened(loaded.contents(each))
                passes = partial(self._passes, loaded.read, each.name)
                remedy = "make check stricter, or give it an expect"
                doubts += wrong_answers.against(each.name, right, passes, remedy)
        return doubts

    def _passes(self, read: Read, name: str, wrong: NDArray[Any]) -> bool:
        arrays = self._arrays(read)
        try:
            changed = {name: wrong.astype(arrays[name].dtype)} if name in arrays else {}
            return self._verdict({**arrays, **changed}) is None
        except WorkloadError:
            return False

    def _arrays(self, read: Read, *, zero_results: bool = False) -> Arrays:
        arrays = {}
        for each in self.configuration.spec.arguments:
            if each.shape and each.name in names_in(self.code.text):
                array = np.zeros(self.configuration.shape(each), dtypes.stored(each.dtype))
                if each.role == "input" or not zero_results:
                    read(each.name, array)
                arrays[each.name] = array.astype(dtypes.seen(each.dtype), copy=False)
        return arrays

    def _verdict(self, arrays: Arrays) -> str | None:
        values = {**self.configuration.numbers(), **arrays}
        try:
            answer = self.code.run(values, generator(self.seed, 0, self.code.field))
        except WorkloadError as error:
            if isinstance(error.__cause__, AssertionError):
                return f"check failed: {str(error.__cause__).strip() or 'an assertion is false'}"
            raise
        if not isinstance(answer, bool | np.bool_ | np.ndarray) or np.asarray(answer).dtype != bool:
            raise self.code.mistake(f"gave {answer!r:.60}; make it give true or false")
        return None if np.all(answer) else f"check is false: {self.code.text.strip()}"
