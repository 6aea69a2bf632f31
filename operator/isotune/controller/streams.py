"""kopf's connection to the API server, made here because kopf says nothing of its watches."""

import asyncio
import contextlib
import logging
import ssl
from collections.abc import AsyncIterator, Collection, Iterator
from typing import Any

import aiohttp
import kopf
from kopf._cogs.clients import watching
from kubernetes.aio import client

_log = logging.getLogger(__name__)

# kopf lists again after the first, and waits after the second.
_UNDERSTOOD = (410, 429)


class Streams:
    def __init__(self, configuration: client.Configuration, paths: Collection[str]) -> None:
        self._configuration = configuration
        self._latest: dict[str, aiohttp.ClientResponse | None] = dict.fromkeys(paths)
        self.listed = asyncio.Event()
        """Set when kopf starts a watch afresh, so that events may have been missed."""

    def closed(self) -> list[str]:
        """The collections that no watch is open on."""
        return [path for path, stream in self._latest.items() if not stream or stream.closed]

    async def log_in(self, **_: object) -> kopf.AiohttpSession:
        trace = aiohttp.TraceConfig()
        trace.on_request_start.append(self._sign)
        trust = ssl.create_default_context(cafile=self._configuration.ssl_ca_cert)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust),
            trace_configs=[trace],
            raise_for_status=self._note,
        )
        return kopf.AiohttpSession(server=self._configuration.host, aiohttp_session=session)

    async def _sign(self, _: object, __: object, request: aiohttp.TraceRequestStartParams) -> None:
        token = await self._configuration.get_api_key_with_prefix("BearerToken")
        request.headers["Authorization"] = token

    async def _note(self, response: aiohttp.ClientResponse) -> None:
        ours = response.url.path in self._latest
        if response.ok and ours:
            if "watch" in response.url.query:
                self._latest[response.url.path] = response
            else:
                self.listed.set()
        elif response.status == 401 or (ours and response.status not in _UNDERSTOOD):
            # kopf retries only this for ever. It would never use a refused session again.
            response.close()
            raise aiohttp.ClientConnectionError(f"{response.status} {response.reason}")


@contextlib.contextmanager
def surviving_errors(pause: float) -> Iterator[None]:
    """kopf ends the operator at an error within a watch, unless it is 410, and has no setting for
    that. It does list and watch again if this function of its own just returns."""
    usual = watching.continuous_watch

    async def watch(**arguments: Any) -> AsyncIterator[Any]:
        try:
            async for event in usual(**arguments):
                yield event
        except (watching.WatchingError, ValueError) as error:  # The second is for cut-off JSON.
            _log.warning("watching again, after: %s", error)
            await asyncio.sleep(pause)

    vars(watching)["continuous_watch"] = watch
    try:
        yield
    finally:
        watching.continuous_watch = usual
