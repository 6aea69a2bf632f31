"""Opens the database, and runs each of the ledger's operations wholly or not at all."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection
from sqlalchemy.exc import DBAPIError, OperationalError

from isotune.ledger import schema
from isotune.ledger.engines import StorageError as StorageError
from isotune.ledger.engines import connect

_P = ParamSpec("_P")
_R = TypeVar("_R")

_MOST_TOGETHER = 64


class Refused(Exception):
    """The request breaks one of the ledger's rules. Repeating it won't help."""


@dataclass(frozen=True)
class Transaction:
    sql: Connection
    now: float


@dataclass
class _QueuedCall:
    operation: Callable[[Transaction], Any]
    """It may be run again after a rollback, so it must change nothing but the database."""
    answer: asyncio.Future[Any]
    syncs: bool = True
    result: Any = None
    error: Exception | None = None


class Ledger:
    def __init__(self, url: str | URL, clock: Callable[[], float] = time.time) -> None:
        self._engine = connect(url)
        self._clock = clock
        self.errors = 0
        """How many operations the database has failed."""
        self.unsynced: Collection[object] = ()
        """Operations whose commit need not wait for the disk. A killed process still loses none."""
        # One thread, so that operations never interleave and never block the event loop.
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._waiting: deque[_QueuedCall] = deque()
        self._revision: str | None = None
        try:
            self.do(lambda db: schema.make_current(db.sql))
        except StorageError:
            self.close()
            raise
        if self._engine.name == "postgresql":
            self._revision = schema.revisions()[-1]

    def close(self) -> None:
        self._thread.shutdown()
        self._engine.dispose()

    def do(
        self,
        operation: Callable[Concatenate[Transaction, _P], _R],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _R:
        return self._commit(lambda db: operation(db, *args, **kwargs))

    def _commit(self, operation: Callable[[Transaction], _R], *, syncs: bool = True) -> _R:
        try:
            with (
                self._engine.connect() as connection,
                connection.execution_options(unsynced=not syncs).begin(),
            ):
                if self._revision:
                    schema.check_still(connection, self._revision)
                return operation(Transaction(connection, self._clock()))
        except StorageError:
            self.errors += 1
            raise
        except DBAPIError as error:
            self.errors += 1
            raise StorageError(f"can't use {self._engine.url.database}: {error.orig}") from error

    async def call(
        self,
        operation: Callable[Concatenate[Transaction, _P], _R],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _R:
        """Calls that wait together share one commit, and none returns before that commit."""
        answer: asyncio.Future[_R] = asyncio.get_running_loop().create_future()
        syncs = operation not in self.unsynced
        self._waiting.append(_QueuedCall(lambda db: operation(db, *args, **kwargs), answer, syncs))
        self._thread.submit(self._commit_waiting)
        return await answer

    def _commit_waiting(self) -> None:
        calls = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_TOGETHER))]
        try:
            if calls:
                syncs = any(call.syncs for call in calls)
                self._commit(lambda db: self._run_together(db, calls), syncs=syncs)
        except Exception as error:
            # A database that doesn't answer would only keep each of them waiting in turn.
            if len(calls) == 1 or isinstance(error.__cause__, OperationalError):
                for call in calls:
                    call.error = error
            else:
                # All were rolled back. Alone, each has the outcome that is its own.
                for call in calls:
                    try:
                        self.do(self._run_together, [call])
                    except Exception as own:
                        call.error = own
        for loop in {call.answer.get_loop() for call in calls}:
            with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
                loop.call_soon_threadsafe(
                    _answer, [c for c in calls if c.answer.get_loop() is loop]
                )

    def _run_together(self, db: Transaction, calls: list[_QueuedCall]) -> None:
        for call in calls:
            call.result = call.operation(Transaction(db.sql, self._clock()))


def _answer(calls: list[_QueuedCall]) -> None:
    for call in calls:
        if call.answer.cancelled():
            continue
        if call.error:
            call.answer.set_exception(call.error)
        else:
            call.answer.set_result(call.result)
