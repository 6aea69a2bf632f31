"""A runner's link to its run's builder pods. None of their faults is a candidate's."""

import asyncio
import logging
import math
import pickle
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import aiohttp

from isotune.schema.model import Model
from isotune.schema.names import BUILDER_PORT
from isotune_runner.build.builder_messages import (
    SIGNATURE_HEADER,
    Hello,
    Made,
    Order,
    Welcome,
    is_signed,
    signature,
)

_log = logging.getLogger(__name__)
_Reply = TypeVar("_Reply", bound=Model)

_LOOK_SECONDS, _SOON_SECONDS = 2, 0.25
# A pod whose node has vanished sends no error, so silence for this long gives it up.
_SILENCE_SECONDS = 5
_STARTING_SECONDS = 45
_UNREACHABLE = (
    f"it has never answered. Any NetworkPolicy must let runners reach its port {BUILDER_PORT}"
)
_DIFFERENT = (
    "its compilers, outside files or processor differ from the runner's. Give builders the same "
    "volumes, and for a cpu device the same kind of node"
)


@dataclass
class _Pod:
    room: int = 0
    """How many of this runner's builds it may have."""
    silent_since: float = field(default_factory=time.monotonic)
    """Infinite once it has answered."""
    calls: set[asyncio.Task[Made]] = field(default_factory=set)

    def give_up(self) -> None:
        self.room = 0
        for call in self.calls:
            call.cancel()


class BuilderPods:
    def __init__(self, key: str, device: str, scope: str) -> None:
        self._key, self._hello, self._scope = key, Hello(device=device), scope
        self._pods: dict[str, _Pod] = {}
        self._session: aiohttp.ClientSession | None = None
        self.freed = asyncio.Event()
        """Set when there may be room for another build."""
        self.warnings: list[str] = []

    @property
    def count(self) -> int:
        return sum(each.room for each in self._pods.values())

    def has_room(self) -> bool:
        return any(len(each.calls) < each.room for each in self._pods.values())

    async def build(self, request: object, timeout: float) -> Made:
        """Call it only if it `has_room`. The answer is empty if the pod failed."""
        address, pod = max(self._pods.items(), key=lambda e: e[1].room - len(e[1].calls))
        order = Order(request=pickle.dumps(request), timeout=timeout)
        # Other runners' builds may be ahead of it.
        call = asyncio.create_task(self._post(address, "build", order, Made, 2 * timeout))
        pod.calls.add(call)
        try:
            await asyncio.wait([call])
        finally:
            call.cancel()
            pod.calls.discard(call)
            self.freed.set()
        if call.cancelled() or call.exception():
            _log.warning("building here, since the builder at %s gave no answer", address)
            pod.room = 0
            return Made()
        return call.result()

    async def follow(self, find: Callable[[], Awaitable[tuple[Sequence[str], int]]]) -> None:
        """Until cancelled. `find` gives the pods' addresses, and how many runners share them."""
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(connector=connector) as self._session:
            while True:
                addresses, runners = await find()
                for gone in self._pods.keys() - {*addresses}:
                    self._pods.pop(gone).give_up()
                loading = await asyncio.gather(*(self._greet(e, runners) for e in addresses))
                await asyncio.sleep(_SOON_SECONDS if any(loading) else _LOOK_SECONDS)

    async def _greet(self, address: str, runners: int) -> bool:
        """Returns whether it is about to be ready."""
        pod = self._pods.setdefault(address, _Pod())
        try:
            said = await self._post(address, "hello", self._hello, Welcome, _SILENCE_SECONDS)
        except (aiohttp.ClientError, TimeoutError, ValueError):
            pod.give_up()
            if time.monotonic() > pod.silent_since + _STARTING_SECONDS:
                self._warn(_UNREACHABLE)
            return False
        pod.silent_since = math.inf
        if trouble := said.trouble or (_DIFFERENT if said.scope not in ("", self._scope) else ""):
            self._warn(trouble)
        pod.room = 0 if trouble else math.ceil(said.builders / runners)
        self.freed.set()
        return not (said.builders or trouble)

    def _warn(self, trouble: str) -> None:
        said = f"A builder pod is not used, which only slows the run: {trouble}."
        self.warnings = self.warnings or [said]

    async def _post(
        self, address: str, route: str, message: Model, reply: type[_Reply], seconds: float
    ) -> _Reply:
        assert self._session
        ours = signature(self._key, route.encode(), body := message.model_dump_json().encode())
        async with self._session.post(
            f"http://{address}/{route}",
            data=body,
            headers={SIGNATURE_HEADER: ours},
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(seconds),
        ) as response:
            answer, theirs = await response.read(), response.headers.get(SIGNATURE_HEADER, "")
        # By now, its address may be another namespace's pod's.
        if not is_signed(theirs, self._key, ours.encode(), answer):
            raise aiohttp.ClientError("the answer is not from a builder of this run")
        return reply.model_validate_json(answer)
