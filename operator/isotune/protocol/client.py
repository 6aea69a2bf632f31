"""A runner's connection to the ledger."""

import asyncio
import logging
import time
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import aiohttp

from isotune.protocol.messages import (
    Admission,
    Announcement,
    BuilderList,
    ClaimReply,
    ClaimRequest,
    Departure,
    Empty,
    Enlistment,
    FinalsReport,
    Marks,
    Receipt,
    Registration,
    Report,
    Wait,
)
from isotune.schema.model import Model

_log = logging.getLogger(__name__)
_Reply = TypeVar("_Reply", bound=Model)


class LedgerError(Exception):
    """The ledger said no, or could not be reached for too long."""


class LedgerClient:
    """Every request is safe to repeat, so each is retried for `patience` seconds."""

    def __init__(self, address: str, token_file: Path, patience: float = 900) -> None:
        """`address` is an HTTP URL, or `unix:` and the path of a socket."""
        scheme, _, path = address.partition(":")
        local = scheme == "unix"
        self._address = address
        self._token_file = token_file
        self._patience = patience
        self._was_accepted = False
        self._session = aiohttp.ClientSession(
            "http://ledger" if local else address,
            connector=aiohttp.UnixConnector(path) if local else None,
            timeout=aiohttp.ClientTimeout(total=30, connect=5, sock_connect=2),
        )

    async def close(self) -> None:
        await self._session.close()

    async def register(self) -> Registration:
        return await self._post("register", Empty(), Registration)

    async def enlist(self) -> Enlistment:
        return await self._post("enlist", Empty(), Enlistment)

    async def builders(self) -> list[str]:
        return (await self._post("builders", Empty(), BuilderList)).addresses

    async def announce(self, announcement: Announcement) -> None:
        if refusal := (await self._post("announce", announcement, Admission)).refusal:
            raise LedgerError(refusal)

    async def claim(self, request: ClaimRequest) -> ClaimReply:
        return await self._post("claim", request, ClaimReply)

    async def mark(self, marks: Marks) -> None:
        await self._post("mark", marks, Empty)

    async def report(self, report: Report) -> Receipt:
        return await self._post("report", report, Receipt)

    async def report_finals(self, report: FinalsReport) -> None:
        await self._post("finals", report, Empty)

    async def wait(self, wait: Wait) -> None:
        await self._post("wait", wait, Empty)

    async def leave(self, departure: Departure) -> None:
        await self._post("leave", departure, Empty)

    async def _post(self, route: str, request: Model, reply: type[_Reply]) -> _Reply:
        # Not tenacity, which adds 7 ms of CPU to a runner's start and 0.1 ms to each request.
        deadline = time.monotonic() + self._patience
        delay = 0.1
        while True:
            try:
                return reply.model_validate_json(await self._try(route, request))
            except (aiohttp.ClientError, TimeoutError) as error:
                cause = str(error) or "no answer"
                trouble = f"can't reach the ledger at {self._address}: {cause}"
            if time.monotonic() + delay > deadline:
                raise LedgerError(trouble)
            _log.warning("%s; trying again", trouble)
            await asyncio.sleep(delay)
            delay = min(2 * delay, 5)

    async def _try(self, route: str, request: Model) -> bytes:
        headers = {
            # Read each time, since the kubelet replaces it before it expires.
            "Authorization": f"Bearer {self._token_file.read_text().strip()}",
            "Content-Type": "application/json",
        }
        body = request.model_dump_json()
        async with self._session.post(f"/v1/{route}", data=body, headers=headers) as response:
            # An API server that is starting may disown a token that is still good.
            doubted = response.status == HTTPStatus.UNAUTHORIZED and self._was_accepted
            if 400 <= response.status < 500 and not doubted:
                raise LedgerError(f"the ledger refused to {route}: {await response.text()}")
            if not response.ok:
                raise aiohttp.ClientError(f"{response.status}: {await response.text():.500}")
            self._was_accepted = True
            return await response.read()
