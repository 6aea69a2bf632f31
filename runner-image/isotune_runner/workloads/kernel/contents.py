"""What each array holds before a launch, and what `expect` says it must hold afterwards."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.schema.workloads.kernel import KernelArgument
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads.kernel import dtypes
from isotune_runner.workloads.kernel.configuration import Configuration, mistake
from isotune_runner.workloads.kernel.numpy_code import NumpyCode, generator, names_in

Arrays = Mapping[str, NDArray[Any]]

_CONSTANTS: dict[object, int] = {"zeros": 0, "ones": 1}


def fill_code(argument: KernelArgument) -> str | None:
    fill = argument.fill
    return fill if isinstance(fill, str) and fill not in ("random", *_CONSTANTS) else None


@dataclass(frozen=True)
class Contents:
    configuration: Configuration
    folder: Path
    seed: int
    draw: int
    """Each number gives other random contents."""

    def initial(self, argument: KernelArgument, earlier: Arrays) -> NDArray[Any]:
        shape, fill = self.configuration.shape(argument), argument.fill
        if fill is None and argument.role == "output":
            return dtypes.poison(argument.dtype, shape, self.draw)
        if fill is None or fill == "random":
            rng = generator(self.seed, self.draw, argument.name)
            return dtypes.random(argument.dtype, shape, rng)
        code = fill_code(argument) or repr(_CONSTANTS.get(fill, fill))
        values = self._evaluate(argument, "fill", code, earlier)
        if argument.dtype == "bool":
            values = values != 0
        with np.errstate(all="ignore"):
            return values.astype(dtypes.stored(argument.dtype), order="C")

    def expected(self, argument: KernelArgument, initial: Arrays) -> NDArray[Any] | None:
        if argument.expect is None:
            return None
        values = self._evaluate(argument, "expect", argument.expect, initial)
        self._refuse_wrapped(argument, argument.expect, initial, values)
        if dtypes.is_float(argument.dtype):
            with np.errstate(all="ignore"):
                return values.astype(dtypes.seen(argument.dtype))
        if values.dtype.kind in "iu" and argument.dtype != "bool":
            # NumPy sums in 64 bits where a kernel wraps around.
            return values.astype(dtypes.stored(argument.dtype))
        return values.astype(np.uint8 if values.dtype.kind == "b" else values.dtype)

    def _refuse_wrapped(
        self, argument: KernelArgument, text: str, initial: Arrays, values: NDArray[Any]
    ) -> None:
        """NumPy multiplies 8-bit integers in 8 bits, where a kernel with a wider result doesn't."""
        if values.dtype.kind not in "iu" or values.itemsize >= dtypes.seen(argument.dtype).itemsize:
            return
        try:
            roomy = self._evaluate(argument, "expect", text, initial, widened=True)
        except WorkloadError:  # It needs the narrow type, as unpacking bits does.
            return
        if not np.array_equal(values, roomy):
            raise mistake(
                self.configuration.field(argument, "expect"),
                f"overflows, as NumPy works it out in {values.dtype}; widen its arrays first, as "
                "in A.astype(np.int64) @ B, or if wrapping is meant, widen its result",
            )

    def _evaluate(
        self,
        argument: KernelArgument,
        name: str,
        text: str,
        arrays: Arrays,
        *,
        widened: bool = False,
    ) -> NDArray[Any]:
        configuration = self.configuration
        code = NumpyCode(configuration.field(argument, name), text, self.folder)
        copies = {
            each.name: arrays[each.name].astype(
                np.int64 if widened and "int" in each.dtype else dtypes.seen(each.dtype)
            )
            for each in configuration.spec.arguments
            if each.name in arrays and each.name in names_in(text)
        }
        rng = generator(self.seed, self.draw, code.field)
        given = code.run(configuration.numbers() | copies, rng)
        try:
            values = dtypes.widened(np.asarray(given))
        except (TypeError, ValueError, RuntimeError) as error:
            raise code.mistake(f"gave no array ({error}); make it give one") from None
        if values.dtype.kind == "c" and not dtypes.is_complex(argument.dtype):
            advice = "take their .real or np.abs, or make its dtype complex"
            raise code.mistake(f"gave complex numbers for an array of {argument.dtype}; {advice}")
        if values.dtype.kind not in "biufc":
            raise code.mistake(f"gave {given!r:.60}; make it give an array of real numbers")
        return _shaped(values, configuration.shape(argument), code)


def _shaped(values: NDArray[Any], shape: tuple[int, ...], code: NumpyCode) -> NDArray[Any]:
    # Not between any two shapes of one size, which would hide a forgotten transpose.
    flat = min(values.squeeze().ndim, sum(extent != 1 for extent in shape)) <= 1
    if flat and values.size == math.prod(shape):
        return values.reshape(shape)
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise code.mistake(
            f"gave the shape {list(values.shape)} where {list(shape)} is needed; correct it, or "
            "the argument's shape"
        ) from None
