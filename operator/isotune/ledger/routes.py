"""The ledger over HTTP: one application for runners, and one for reading results."""

import asyncio
import contextlib
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar
from weakref import WeakValueDictionary

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from isotune.ledger import candidates, claims, crashes, finals, problems, runners, runs, trials
from isotune.ledger.database import Ledger, Refused, StorageError, Transaction
from isotune.ledger.runners import Identity
from isotune.protocol.messages import (
    Announcement,
    BuilderList,
    CandidatePage,
    ClaimReply,
    ClaimRequest,
    Departure,
    Empty,
    FinalsReport,
    Marks,
    Report,
    Stage,
    TrialPage,
    Wait,
)
from isotune.schema.model import Model
from isotune.schema.names import KEY_HEADER

Authenticate = Callable[[str], Awaitable[Identity | None]]
"""Gives the identity that a token shows, or None for a token that shows none."""

_Request = TypeVar("_Request", bound=Model)
_LARGEST_REQUEST = 4 * 2**20
_MOST_MISTAKES = 100
_PART = 64 * 1024
_SENDING_SECONDS = 20
MOST_CALLS_OF_A_RUN = 24
_ENLIST = "/v1/enlist"


class _Shares:
    """The ledger serves calls in order, so a run or a namespace may have only so many in line."""

    def __init__(self) -> None:
        self._open: WeakValueDictionary[tuple[str, str], asyncio.Semaphore] = WeakValueDictionary()

    def of_run(self, who: Identity) -> asyncio.Semaphore:
        return self._open.setdefault(("run", who.run), asyncio.Semaphore(MOST_CALLS_OF_A_RUN))

    def of_namespace(self, who: Identity) -> asyncio.Semaphore:
        most = 2 * MOST_CALLS_OF_A_RUN
        return self._open.setdefault(("namespace", who.namespace or ""), asyncio.Semaphore(most))


def runner_application(
    ledger: Ledger,
    authenticate: Authenticate,
    on_change: Callable[[str], None],
    builders_of: Callable[[str], list[str]] = lambda run: [],
) -> web.Application:
    """`on_change` is given the UID of each run whose summary may have changed."""

    turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    shares = _Shares()

    @contextlib.asynccontextmanager
    async def read(
        request: web.Request, kind: type[_Request]
    ) -> AsyncIterator[tuple[Identity, _Request]]:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        who = await authenticate(token) if scheme == "Bearer" and token.isascii() else None
        if who is None or who.is_builder != (request.path == _ENLIST):
            raise web.HTTPUnauthorized(text="the token belongs to no runner")
        if (request.content_length or 0) > _LARGEST_REQUEST:
            raise web.HTTPRequestEntityTooLarge(_LARGEST_REQUEST, request.content_length or 0)
        async with shares.of_run(who), shares.of_namespace(who):
            try:
                async with asyncio.timeout(_SENDING_SECONDS):
                    content = await request.read()
            except TimeoutError:
                raise web.HTTPServiceUnavailable(text="the request was sent too slowly") from None
            yield who, kind.model_validate_json(content)

    async def register(request: web.Request) -> web.StreamResponse:
        async with read(request, Empty) as (who, message):
            pass
        # The reply holds the run's files, so its runners take turns. Other runs don't wait.
        async with turns.setdefault(who.run, asyncio.Lock()):
            operation = runners.enlist if who.is_builder else runners.register
            body = await ledger.call(lambda db: _encoded(operation(db, who, message)))
            on_change(who.run)
            return await _sent(request, body)

    async def builders(request: web.Request) -> web.Response:
        async with read(request, Empty) as (who, _):
            return web.json_response(body=_encoded(BuilderList(addresses=builders_of(who.run))))

    def handler(
        operation: Callable[[Transaction, Identity, _Request], Model], kind: type[_Request]
    ) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            async with read(request, kind) as (who, message):
                reply = await ledger.call(operation, who, message)
            ending = isinstance(reply, ClaimReply) and reply.stage in (Stage.FINALS, Stage.FINISHED)
            if ending or kind not in (ClaimRequest, Marks):
                on_change(who.run)
            return web.json_response(body=_encoded(reply))

        return handle

    application = web.Application(middlewares=[_errors], client_max_size=_LARGEST_REQUEST)
    application.add_routes(
        [
            web.post("/v1/register", register),
            web.post(_ENLIST, register),
            web.post("/v1/builders", builders),
            web.post("/v1/announce", handler(runners.announce, Announcement)),
            web.post("/v1/claim", handler(claims.claim, ClaimRequest)),
            web.post("/v1/mark", handler(crashes.mark, Marks)),
            web.post("/v1/report", handler(trials.report, Report)),
            web.post("/v1/finals", handler(finals.report, FinalsReport)),
            web.post("/v1/wait", handler(runners.wait, Wait)),
            web.post("/v1/leave", handler(runners.leave, Departure)),
        ]
    )
    return application


def _encoded(reply: Model) -> bytes:
    # Without defaults, so that an older runner takes a definition with no new field set.
    return reply.model_dump_json(exclude_defaults=True).encode()


async def _sent(request: web.Request, body: bytes) -> web.StreamResponse:
    """In parts, so that no buffer still holds the body when this returns."""
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    response.content_length = len(body)
    try:
        async with asyncio.timeout(_SENDING_SECONDS):
            await response.prepare(request)
            for start in range(0, len(body), _PART):
                await response.write(body[start : start + _PART])
    except (TimeoutError, ConnectionError):
        # A reader that is still there asks again.
        if request.transport:
            request.transport.abort()
    return response


def results_application(ledger: Ledger) -> web.Application:
    turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def unlocked(request: web.Request) -> str:
        """The run's UID, if the request has its key."""
        uid, key = request.match_info["uid"], request.headers.get(KEY_HEADER, "")
        record = await ledger.call(runs.find, uid)
        if not (record and key.isascii() and hmac.compare_digest(record.read_key, key)):
            raise web.HTTPForbidden(text=f"{KEY_HEADER} must be the run's status.results.key")
        return uid

    async def read_trials(request: web.Request) -> web.Response:
        found = await ledger.call(trials.page, await unlocked(request), _after(request))
        return web.json_response(text=TrialPage(trials=found).model_dump_json())

    async def read_candidates(request: web.Request) -> web.Response:
        found = await ledger.call(candidates.page, await unlocked(request), _after(request))
        return web.json_response(text=CandidatePage(candidates=found).model_dump_json())

    async def read_table(request: web.Request) -> web.Response:
        found = await ledger.call(problems.table, await unlocked(request))
        return web.json_response(text=found.model_dump_json())

    async def read_definition(request: web.Request) -> web.StreamResponse:
        uid = await unlocked(request)
        # It holds the run's files, so its readers take turns.
        async with turns.setdefault(uid, asyncio.Lock()):
            body = await ledger.call(lambda db: _encoded(runs.definition(db, uid)))
            return await _sent(request, body)

    application = web.Application(middlewares=[_errors])
    run = "/v1/runs/{uid:[-0-9a-f]+}"
    application.add_routes(
        [
            web.get(f"{run}/trials", read_trials),
            web.get(f"{run}/candidates", read_candidates),
            web.get(f"{run}/table", read_table),
            web.get(f"{run}/definition", read_definition),
        ]
    )
    return application


def _after(request: web.Request) -> int:
    after = request.query.get("after", "0")
    if not (after.isdecimal() and len(after) < 10):
        raise web.HTTPBadRequest(text="after must be a trial's number")
    return int(after)


def _first_mistake(error: ValidationError) -> str:
    if error.error_count() > _MOST_MISTAKES:
        # Listing them would take far more memory than the request did.
        return f"the request has {error.error_count():,} mistakes"
    first = error.errors(include_url=False, include_input=False)[0]
    return f"{'.'.join(map(str, first['loc'])) or 'the request'}: {first['msg']}"[:2000]


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ValidationError as error:
        raise web.HTTPBadRequest(text=_first_mistake(error)) from None
    except Refused as error:
        raise web.HTTPConflict(text=str(error)) from None
    except StorageError as error:
        unavailable = web.HTTPServiceUnavailable(text=str(error))
    except web.HTTPServiceUnavailable as error:
        unavailable = error
    unavailable.force_close()  # The next try may then reach another replica.
    raise unavailable
