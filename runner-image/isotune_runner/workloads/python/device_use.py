"""Whether a function touched its GPU, in a worker that other code may have used before it."""

import contextlib
from collections.abc import Iterator

from isotune.schema.trial import Outcome
from isotune_runner.devices.monitor import UseDetector
from isotune_runner.errors import CandidateError


class DeviceUseCheck:
    """What shows is that a process has opened the GPU, and not which of its calls did."""

    def __init__(self, detector: UseDetector | None) -> None:
        self._use = detector
        self._could_tell, self._opened_for_all = self._is_untouched(), False

    @contextlib.contextmanager
    def shared_step(self) -> Iterator[None]:
        """Importing the files, or making inputs. If that opens the GPU, all candidates have."""
        was_untouched = self._is_untouched()
        yield
        self._opened_for_all |= was_untouched and not self._is_untouched()

    def require(self) -> None:
        if self._is_untouched():
            raise CandidateError(
                Outcome.DEVICE_UNUSED,
                "the function never touched its GPU; if that is meant, set "
                "measurement.requireDevice: false",
            )

    def is_spent(self) -> bool:
        """Whether only a new worker could tell of the next candidate."""
        return self._could_tell and not (self._opened_for_all or self._is_untouched())

    def _is_untouched(self) -> bool:
        return self._use is not None and self._use.touched() is False
