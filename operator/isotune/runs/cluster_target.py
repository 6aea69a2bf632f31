"""Writes to a cluster and follows a run in it, with the user's own kubeconfig."""

import json
import math
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from isotune.runs.cluster_source import NO_ANSWER, WATCH_SECONDS, ClusterSource, _message, _parsed
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.schema.names import KIND
from isotune.schema.run import TuningRun

Object = dict[str, Any]

_PATIENCE_SECONDS = 120


class ClusterTarget(ClusterSource):
    @property
    def namespace(self) -> str:
        return self._namespace

    @property
    def _config_maps(self) -> str:
        return f"/api/v1/namespaces/{quote(self._namespace, '')}/configmaps"

    def config_map(self, name: str) -> Object | None:
        status, body = self._exchange("GET", f"{self._config_maps}/{quote(name, '')}", {})
        if status not in (200, 404):
            raise CommandError(f"the cluster answered {status}: {_message(body)}", FAILED)
        return json.loads(body) if status == 200 else None

    def apply(self, body: Object, *, dry_run: bool = False) -> tuple[Object, bool]:
        """Returns the object, and whether it is new.

        Applied by the server, since kubectl's way copies it into an annotation of 256 KiB at most.
        """
        path = self._runs if body["kind"] == KIND else self._config_maps
        query = {"fieldManager": "isotune", "fieldValidation": "Strict"}
        query |= {"dryRun": "All"} if dry_run else {}
        content = json.dumps(body, ensure_ascii=False).encode()
        if name := body["metadata"].get("name"):
            path, query = f"{path}/{quote(str(name), '')}", query | {"force": "true"}
            status, answer = self._exchange("PATCH", path, query, content)
        else:
            status, answer = self._exchange("POST", path, query, body)
        if status in (200, 201):
            return json.loads(answer), status == 201
        said = _message(answer)
        if status == 404 and "namespaces" not in said:
            raise CommandError("this cluster has no TuningRuns; install isotune's chart", FAILED)
        code = BAD_INPUT if status in (400, 404, 413, 422) else FAILED
        raise CommandError(f"the cluster refused it: {said}", code)

    def apply_run(self, body: Object) -> tuple[TuningRun, bool]:
        applied, is_new = self.apply(body)
        return _parsed(applied), is_new

    def changes(self, run: TuningRun, until: float = math.inf) -> Iterator[TuningRun]:
        """Each state of the run, until it is deleted. Polling could miss its end, with a TTL.

        Raises `TimeoutError` within about a second of `until`, by the monotonic clock.
        """
        yield run
        heard = time.monotonic()
        while True:
            try:
                # It may have gone while no watch was open.
                listed = self._get(self._runs, "TuningRuns are gone from this cluster", _only(run))
                present = [i for i in listed["items"] if i["metadata"]["uid"] == run.metadata.uid]
                if not present:
                    return
                heard = time.monotonic()
                yield _parsed(present[0])
                for event in self._events(run, listed["metadata"]["resourceVersion"], until):
                    yield _parsed(event["object"])
                    if event["type"] == "DELETED":
                        return
                heard = time.monotonic()
            except (CommandError, *NO_ANSWER) as error:
                if time.monotonic() - heard > WATCH_SECONDS + _PATIENCE_SECONDS:
                    raise CommandError(
                        f"lost sight of {run.metadata.name}: {error}", FAILED
                    ) from None
            if time.monotonic() >= until:
                raise TimeoutError
            time.sleep(1)

    def _events(self, run: TuningRun, version: str, until: float) -> Iterator[Object]:
        seconds = math.ceil(min(max(until - time.monotonic(), 1), WATCH_SECONDS))
        query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": seconds}
        response = self._send("GET", self._runs, _only(run) | query, None)
        if response.status != 200:
            raise CommandError(
                f"the cluster answered {response.status}: {_message(response.read())}"
            )
        for line in response.response:
            event = json.loads(line)
            if event["type"] == "ERROR":
                return
            yield event


def _only(run: TuningRun) -> dict[str, Any]:
    return {"fieldSelector": f"metadata.name={run.metadata.name}"}
