"""Which replica reconciles: the one that holds a Lease.

The Kubernetes client's own election ends at a lost connection, has no time-out that would stop a
leader before its Lease runs out, and never hands the Lease back.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from isotune.controller.api_server import ApiError, ApiServer, Object

_log = logging.getLogger(__name__)

LEASE_SECONDS = 12
"""Others take over once they have seen no renewal for this long."""
_TRUSTED_SECONDS = 8
_RETRY_SECONDS = 2
_BETWEEN_HANDOVERS = 60
UNFIT_SECONDS = 6
"""A leader that has been without its database for this long lets another replica try."""


class Election:
    def __init__(
        self,
        api: ApiServer,
        namespace: str,
        name: str | None,
        identity: str,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """With no `name` there is only one replica, and it always leads."""
        self._api, self._name, self._identity, self._clock = api, name, identity, clock
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._path = f"{self._leases}/{name}"
        self._leads_until = -math.inf if name else math.inf
        # Only the time between two of our own readings counts, since nodes' clocks differ.
        self._seen: tuple[Object, float] = {}, clock()
        self._unfit_since: float | None = None
        self._abstains_until = -math.inf

    def leads(self) -> bool:
        return self._clock() < self._leads_until

    async def run(self, on_change: Callable[[bool], None], is_fit: Callable[[], bool]) -> None:
        led = self.leads()
        while self._name:
            await self.resign_unless(is_fit())
            try:
                async with asyncio.timeout(_TRUSTED_SECONDS / 2):
                    if await self.try_once() and led:
                        on_change(True)
            except (ApiError, TimeoutError) as error:
                _log.warning("can't use the Lease %s: %s", self._name, str(error) or "no answer")
            if led != self.leads():
                led = not led
                _log.info("%s reconciling", "began" if led else "stopped")
                on_change(led)
            await asyncio.sleep(_RETRY_SECONDS)

    async def resign_unless(self, is_fit: bool) -> None:
        """Seldom, since if all replicas share the outage one must lead, to tell the runs."""
        now = self._clock()
        if is_fit:
            self._unfit_since = None
        elif self._unfit_since is None:
            self._unfit_since = now
        elif self.leads() and now - self._unfit_since >= UNFIT_SECONDS:
            self._unfit_since = now + _BETWEEN_HANDOVERS
            self._abstains_until = now + 2 * _RETRY_SECONDS + 1
            await self.resign()

    async def try_once(self) -> bool:
        """Takes or renews the Lease if it may. Returns whether a time of leading has begun."""
        if self._clock() < self._abstains_until:
            return False
        asked, lease = self._clock(), await self._api.find(self._path)
        spec = lease.get("spec", {}) if lease else {}
        if spec != self._seen[0]:
            self._seen = spec, self._clock()
        is_ours = spec.get("holderIdentity") == self._identity
        if spec.get("holderIdentity") and not is_ours:
            self._leads_until = -math.inf
            if self._clock() - self._seen[1] < LEASE_SECONDS:
                return False
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        if not is_ours:
            changes = spec.get("leaseTransitions", -1) + 1
            spec = {
                "holderIdentity": self._identity,
                "acquireTime": now,
                "leaseTransitions": changes,
            }
        spec = spec | {"renewTime": now, "leaseDurationSeconds": LEASE_SECONDS}
        try:
            if lease:
                await self._api.replace(self._path, lease | {"spec": spec})
            else:
                body = {"metadata": {"name": self._name}, "spec": spec}
                await self._api.create(self._leases, body)
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        is_new, self._leads_until = not self.leads(), asked + _TRUSTED_SECONDS
        return is_new

    async def resign(self) -> None:
        """So that another need not wait for the Lease to run out."""
        if not (self._name and self.leads()):
            return
        self._leads_until = -math.inf
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_RETRY_SECONDS):
                lease = await self._api.find(self._path)
                if lease and lease["spec"].pop("holderIdentity", None) == self._identity:
                    await self._api.replace(self._path, lease)

    async def is_led_by_another(self) -> bool:
        """By one reading, and so by this node's clock."""
        lease = await self._api.find(self._path) if self._name else None
        spec = lease.get("spec", {}) if lease else {}
        if spec.get("holderIdentity") in (None, "", self._identity) or "renewTime" not in spec:
            return False
        age = datetime.now(UTC) - datetime.fromisoformat(spec["renewTime"])
        return age < timedelta(seconds=LEASE_SECONDS)
