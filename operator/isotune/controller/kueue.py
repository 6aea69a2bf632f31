"""Kueue takes a Job by a label, and from then on owns its `suspend`."""

import time
from collections.abc import Callable
from urllib.parse import quote

from isotune.controller.api_server import ApiError, ApiServer
from isotune.controller.objects import KUEUE_PREFIX, PRIORITY_LABEL, QUEUE_LABEL
from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec

RECHECK_SECONDS = 30
_API = "/apis/kueue.x-k8s.io"


def with_its_labels(run: TuningRun) -> TuningRun:
    """People put them on the object that they submit, so those count as `runner.labels`."""
    labels = (run.metadata.labels or {}).items()
    given = {key: value for key, value in labels if key in (QUEUE_LABEL, PRIORITY_LABEL)}
    if not given:
        return run
    runner = run.spec.runner.model_copy(update={"labels": given | run.spec.runner.labels})
    return run.model_copy(update={"spec": run.spec.model_copy(update={"runner": runner})})


def annotations_for_job(run: TuningRun) -> dict[str, str]:
    given = (run.metadata.annotations or {}) | run.spec.runner.annotations
    return {key: text for key, text in given.items() if key.startswith(KUEUE_PREFIX)}


def queue_of(spec: Spec) -> str | None:
    return spec.runner.labels.get(QUEUE_LABEL) or None


def priority_of(spec: Spec) -> str:
    return spec.runner.labels.get(PRIORITY_LABEL, "")


class LocalQueues:
    """Kueue leaves a Job waiting for ever in a queue that does not exist."""

    def __init__(self, api: ApiServer, clock: Callable[[], float] = time.monotonic) -> None:
        self._api, self._clock, self._read_at = api, clock, clock()
        self._missing: dict[tuple[str, str], bool] = {}

    async def is_missing(self, namespace: str, name: str) -> bool:
        """False if that can't be told."""
        if self._clock() - self._read_at >= RECHECK_SECONDS:
            self._missing, self._read_at = {}, self._clock()
        if (missing := self._missing.get((namespace, name))) is None:
            missing = self._missing[namespace, name] = await self._read(namespace, name)
        return missing

    async def _read(self, namespace: str, name: str) -> bool:
        try:
            if not (group := await self._api.find(_API)):
                return False
            space = f"{_API}/{group['preferredVersion']['version']}/namespaces/{namespace}"
            return not await self._api.find(f"{space}/localqueues/{quote(name, '')}")
        except ApiError:
            return False
