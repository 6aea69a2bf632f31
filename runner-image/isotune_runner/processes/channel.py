"""The near side of a call."""

import asyncio
import pickle
import select
import socket
from collections.abc import Callable
from typing import Any, Self

from isotune_runner.processes.serving import HEADER, frame


class ProcessLost(Exception):
    """A process can answer no more. The message says how it ended."""


class TimedOut(ProcessLost):
    pass


class UnexpectedError(ProcessLost):
    """It raised an exception that no caller handles. The message ends with the traceback."""


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return cls(*await asyncio.open_unix_connection(sock=end))

    async def call(
        self, function: Callable[..., object], *arguments: object, hold: float = 0.0
    ) -> Any:
        """Raises `EOFError` if the other side has gone.

        For up to `hold` seconds, this whole process does nothing but wait for the answer.
        """
        try:
            self._writer.write(frame((function, arguments)))
            transport = self._writer.transport
            if hold and not (transport.get_write_buffer_size() or transport.is_closing()):
                answer = select.poll()
                answer.register(transport.get_extra_info("socket"), select.POLLIN)
                answer.poll(1000 * hold)
            [size] = HEADER.unpack(await self._reader.readexactly(HEADER.size))
            value, error = pickle.loads(await self._reader.readexactly(size))
        except ConnectionError:
            raise EOFError from None
        if isinstance(error, str):
            raise UnexpectedError(f"failed unexpectedly:\n{error.strip()}")
        if error is not None:
            raise error
        return value

    def close(self) -> None:
        self._writer.transport.abort()
