"""Keeps the caches current. kopf's event handlers add no finalizer and no annotation."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import kopf
from kubernetes.aio import client

from isotune.controller.api_server import PAGE, ApiError, ApiServer, Object
from isotune.controller.cache import Cache
from isotune.controller.objects import Job, Pod, RunObject
from isotune.controller.streams import Streams, surviving_errors
from isotune.schema.names import API_VERSION, GROUP, PLURAL, RUN_UID_LABEL, VERSION

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
_HELD_SECONDS = 0.1
_RUNS, _JOBS, _PODS = (
    (f"/apis/{API_VERSION}", PLURAL),
    ("/apis/batch/v1", "jobs"),
    ("/api/v1", "pods"),
)


class Watches:
    def __init__(
        self,
        api: ApiServer,
        configuration: client.Configuration,
        on_change: Callable[[str], None],
        namespaces: Sequence[str] = (),
    ) -> None:
        """With no `namespaces`, it watches all."""
        self._api, self._namespaces = api, namespaces
        self.runs = Cache(RunObject.parse, on_change)
        self.jobs = Cache(Job.parse, on_change)
        self.pods = Cache(Pod.parse, on_change)
        paths = [path for kind in (_RUNS, _JOBS, _PODS) for path in self._paths(*kind)]
        self._streams = Streams(configuration, paths)
        self._refusal: str | None = None

    def covers(self, namespace: str) -> bool:
        return not self._namespaces or namespace in self._namespaces

    def trouble(self) -> str | None:
        """Why the caches may be behind the cluster."""
        closed = self._streams.closed()
        causes = (closed and f"not watching {', '.join(closed)}", self._refusal)
        return "; ".join(each for each in causes if each) or None

    async def fill(self) -> None:
        """Lists everything, since kopf tells no handler when its own first list is complete."""
        while True:
            try:
                await self.runs.refresh(self._each(*_RUNS))
                await self.jobs.refresh(self._each(*_JOBS, labelSelector=RUN_UID_LABEL))
                await self.pods.refresh(self._each(*_PODS, labelSelector=RUN_UID_LABEL))
                self._refusal = None
                return
            except ApiError as error:
                self._refusal = f"can't list runs, Jobs and pods yet: {error}"
                _log.warning("%s", self._refusal)
                await asyncio.sleep(_RETRY_SECONDS)

    async def relist(self) -> None:
        """kopf reports no deletion that happened while its watch had expired."""
        while True:
            await self._streams.listed.wait()
            self._streams.listed.clear()
            await self.fill()

    async def follow(self, stop: asyncio.Event | None = None) -> None:
        """Returns when the process is told to stop."""
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        settings.posting.enabled = False
        settings.scanning.disabled = True
        settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)
        settings.watching.chunk_size = PAGE
        # Until then kopf holds each object's last event, with the whole spec in it.
        settings.queueing.idle_timeout = _HELD_SECONDS
        settings.watching.server_timeout = 240
        settings.watching.client_timeout = 270
        settings.watching.label_selectors["batch", "jobs"] = RUN_UID_LABEL
        settings.watching.label_selectors["", "pods"] = RUN_UID_LABEL
        kopf.on.login(registry=registry)(self._streams.log_in)
        kopf.on.event(GROUP, VERSION, PLURAL, id="runs", registry=registry)(_handler(self.runs))
        kopf.on.event("batch", "v1", "jobs", id="jobs", registry=registry)(_handler(self.jobs))
        kopf.on.event("", "v1", "pods", id="pods", registry=registry)(_handler(self.pods))
        with surviving_errors(_RETRY_SECONDS):
            await kopf.operator(
                clusterwide=not self._namespaces,
                namespaces=self._namespaces,
                standalone=True,
                settings=settings,
                registry=registry,
                stop_flag=stop,
            )

    def _paths(self, prefix: str, plural: str) -> list[str]:
        scoped = [f"{prefix}/namespaces/{each}/{plural}" for each in self._namespaces]
        return scoped or [f"{prefix}/{plural}"]

    async def _each(self, prefix: str, plural: str, **query: str) -> AsyncIterator[Object]:
        for path in self._paths(prefix, plural):
            async for body in self._api.each(path, **query):
                yield body


def _handler(cache: Cache[Any]) -> Callable[..., Any]:
    async def handle(event: dict[str, Any], **_: Any) -> None:
        if event["type"] == "DELETED":
            cache.remove(event["object"]["metadata"]["uid"])
        else:
            cache.put(event["object"])

    return handle
