"""Posts over HTTP/1.1, on connections that are kept open.

A runner has no other use for aiohttp, whose import takes 145 ms of CPU against h11's 9, partly
because it loads every certificate authority whether or not TLS is used.
"""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

import h11

_CONNECT_SECONDS = 5
_REPLY_SECONDS = 30
# A NAT may forget a connection without telling either end.
_IDLE_SECONDS = 15


@dataclass
class _Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    http: h11.Connection
    used_at: float = 0

    async def exchange(self, request: h11.Request, body: bytes) -> tuple[int, bytes]:
        events = request, h11.Data(body), h11.EndOfMessage()
        self.writer.write(b"".join(self.http.send(each) or b"" for each in events))
        status, parts = 0, []
        while True:
            match self.http.next_event():
                case h11.NEED_DATA:
                    received = await self.reader.read(2**20)
                    if not (received or status):
                        raise ConnectionError("it closed the connection")
                    self.http.receive_data(received)
                case h11.Response(status_code=code):
                    status = code
                case h11.Data(data=data):
                    parts.append(data)
                case h11.EndOfMessage():
                    return status, b"".join(parts)


class ConnectionPool:
    def __init__(self, address: str) -> None:
        """`address` is an HTTP URL, or `unix:` and the path of a socket."""
        self._address = address
        self._url = None if address.startswith("unix:") else urlsplit(address)
        self._idle: list[_Connection] = []

    async def post(self, path: str, headers: Mapping[str, str], body: bytes) -> tuple[int, bytes]:
        """The reply's status and body. Raises `OSError` if no whole reply comes in time."""
        host = self._url.netloc if self._url else "localhost"
        fields = {"Host": host, "Content-Length": str(len(body)), **headers}
        pairs = [(name, value.strip()) for name, value in fields.items()]
        request = h11.Request(method="POST", target=path, headers=pairs)
        connection = await self._take()
        try:
            async with asyncio.timeout(_REPLY_SECONDS):
                return await connection.exchange(request, body)
        except h11.RemoteProtocolError as error:
            raise ConnectionError(str(error)) from None
        finally:
            if connection.http.our_state is connection.http.their_state is h11.DONE:
                connection.http.start_next_cycle()
                connection.used_at = time.monotonic()
                self._idle.append(connection)
            else:
                connection.writer.transport.abort()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().writer.transport.abort()

    async def _take(self) -> _Connection:
        while self._idle:
            last = self._idle.pop()
            is_open = not (last.reader.at_eof() or last.writer.is_closing())
            if is_open and time.monotonic() - last.used_at < _IDLE_SECONDS:
                return last
            last.writer.transport.abort()
        async with asyncio.timeout(_CONNECT_SECONDS):
            if url := self._url:
                tls = url.scheme == "https"
                port = url.port or (443 if tls else 80)
                streams = await asyncio.open_connection(url.hostname, port, ssl=tls or None)
            else:
                streams = await asyncio.open_unix_connection(self._address.removeprefix("unix:"))
        return _Connection(*streams, h11.Connection(h11.CLIENT))
