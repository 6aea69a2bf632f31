"""How a caller hears of a run that it has started. Nothing in this package prints."""

from contextlib import AbstractContextManager
from typing import Protocol

from isotune.schema.run import TuningRun
from isotune.schema.trial import Trial


class RunObserver(Protocol):
    def on_status(self, run: TuningRun) -> None: ...

    def on_trial(self, trial: Trial) -> None: ...

    def on_news(self, line: str) -> None: ...


class Progress(Protocol):
    def say(self, line: str) -> None: ...

    def watch(
        self, run: TuningRun, space_size: int | None, *, is_local: bool
    ) -> AbstractContextManager[RunObserver]: ...
