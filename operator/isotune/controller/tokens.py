"""From a runner's token to its pod, and from the pod to the one run that it may touch."""

import asyncio
import base64
import hashlib
import json
import time
from collections.abc import Callable
from weakref import WeakValueDictionary

from aiohttp import web

from isotune.controller.api_server import ApiError, ApiServer
from isotune.controller.objects import Pod
from isotune.controller.watches import Watches
from isotune.ledger.runners import Identity
from isotune.schema.names import TOKEN_AUDIENCE

_TRUSTED_SECONDS = 60
# So that nobody can load the API server through the ledger.
_PAUSE_AFTER_REFUSAL = 0.5
_EXTRA = "authentication.kubernetes.io/"


class TokenCheck:
    def __init__(
        self, api: ApiServer, watches: Watches, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._api, self._watches, self._clock = api, watches, clock
        self._recent: dict[bytes, tuple[float, Identity]] = {}
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __call__(self, token: str) -> Identity | None:
        now, digest = self._clock(), hashlib.sha256(token.encode()).digest()
        while self._recent and self._recent[oldest := next(iter(self._recent))][0] <= now:
            del self._recent[oldest]
        if known := self._recent.get(digest):
            return known[1]
        if not (pod := _claimed_pod(token)):
            return None
        # Each runner has a turn of its own, and all other callers share one.
        async with self._turns.setdefault(
            pod if self._watches.pods.get(pod) else "", asyncio.Lock()
        ):
            if known := self._recent.get(digest):
                return known[1]
            try:
                who = await self._review(token)
            except ApiError as error:
                raise web.HTTPServiceUnavailable(text=f"can't review the token: {error}") from None
            if who:
                self._recent[digest] = self._clock() + _TRUSTED_SECONDS, who
            else:
                await asyncio.sleep(_PAUSE_AFTER_REFUSAL)
        return who

    async def _review(self, token: str) -> Identity | None:
        review = await self._api.create(
            "/apis/authentication.k8s.io/v1/tokenreviews",
            {"spec": {"token": token, "audiences": [TOKEN_AUDIENCE]}},
        )
        status = review.get("status", {})
        if not (status.get("authenticated") and TOKEN_AUDIENCE in status.get("audiences", [])):
            return None
        extra = status["user"].get("extra", {})
        match status["user"]["username"].split(":"), extra.get(f"{_EXTRA}pod-name"):
            case ["system", "serviceaccount", namespace, _], [name] if self._watches.covers(
                namespace
            ):
                body = await self._api.find(f"/api/v1/namespaces/{namespace}/pods/{name}")
            case _:
                return None
        if body is None or [body["metadata"]["uid"]] != extra.get(f"{_EXTRA}pod-uid"):
            return None
        pod = Pod.parse(body)
        run = self._watches.runs.get(pod.run_uid)
        jobs = self._watches.jobs.of(run) if run and run.namespace == pod.namespace else []
        if not (job := next((each for each in jobs if each.uid == pod.job_uid), None)):
            if trouble := self._watches.trouble():
                # Another replica may have made its Job, and a refusal would end the runner.
                raise web.HTTPServiceUnavailable(text=trouble)
            return None
        return Identity(pod.run_uid, pod.uid, pod.namespace, pod.name, job.is_builder)


def _claimed_pod(token: str) -> str | None:
    """Unverified, so it serves only to refuse a token, or to choose its turn."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return (
            str(claims["kubernetes.io"]["pod"]["uid"]) if TOKEN_AUDIENCE in claims["aud"] else None
        )
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
