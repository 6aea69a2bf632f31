"""A cluster's runs, read with the user's own kubeconfig."""

import json
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

import urllib3
import yaml
from kubernetes import client, config
from pydantic import ValidationError

from isotune.manifest.validation_errors import mistakes
from isotune.protocol.messages import CandidatePage, Definition, TrialPage
from isotune.results.next_steps import where_flags
from isotune.runs.errors import BAD_INPUT, FAILED, CommandError
from isotune.schema.model import Model
from isotune.schema.names import API_VERSION, KEY_HEADER, PLURAL, RESULTS_PORT_NAME
from isotune.schema.run import TuningRun
from isotune.schema.table import Table
from isotune.schema.trial import Candidate, Trial

WATCH_SECONDS = 60
RESULTS_VARIABLE = "ISOTUNE_RESULTS_URL"
NO_ANSWER = (urllib3.exceptions.HTTPError, client.ApiException)

_Reply = TypeVar("_Reply", bound=Model)


class ClusterSource:
    def __init__(self, namespace: str | None, context: str | None) -> None:
        settings = client.Configuration()
        settings.retries = 1
        try:
            config.load_kube_config(context=context, client_configuration=settings)
            contexts, current = config.list_kube_config_contexts()
        except (config.ConfigException, yaml.YAMLError, OSError) as error:
            raise CommandError(f"can't use your kubeconfig: {error}") from None
        chosen = next((each for each in contexts if each["name"] == context), current)
        self._namespace = namespace or chosen["context"].get("namespace") or "default"
        self._runs = f"/apis/{API_VERSION}/namespaces/{quote(self._namespace, '')}/{PLURAL}"
        self._host, self._context = settings.host, context
        self._client = client.ApiClient(settings)

    def runs(self, on_invalid: Callable[[str], None]) -> list[TuningRun]:
        missing = "this cluster has no TuningRuns; install isotune's chart"
        found = []
        for item in self._get(self._runs, missing)["items"]:
            try:
                found.append(_parsed(item))
            except CommandError as stop:
                on_invalid(str(stop))
        return found

    def run(self, name: str) -> TuningRun:
        listing = shlex.join(["isotune", "list", *where_flags(self._namespace, self._context)])
        missing = f"there is no run {name} in the namespace {self._namespace}; see {listing}"
        return _parsed(self._get(f"{self._runs}/{quote(name, '')}", missing)).read_in(self._context)

    def trials(self, run: TuningRun) -> Iterator[Trial]:
        if not (run.status and run.status.results):
            return
        after = 0
        while page := self._results(run, "trials", TrialPage, after=after).trials:
            yield from page
            after = page[-1].number

    def candidates(self, run: TuningRun, after: int = 0) -> Iterator[Candidate]:
        while page := self._results(run, "candidates", CandidatePage, after=after).candidates:
            yield from page
            after = page[-1].number

    def definition(self, run: TuningRun) -> Definition:
        return self._results(run, "definition", Definition)

    def table(self, run: TuningRun) -> Table:
        return self._results(run, "table", Table)

    def close(self) -> None:
        self._client.close()

    def _results(self, run: TuningRun, part: str, kind: type[_Reply], **query: int) -> _Reply:
        if not (access := run.status and run.status.results):
            raise CommandError(
                f"the ledger doesn't hold {run.metadata.name}; see its status", FAILED
            )
        service = f"namespaces/{access.namespace}/services/{access.service}:{RESULTS_PORT_NAME}"
        route = f"v1/runs/{run.metadata.uid}/{part}"
        path = f"/api/v1/{service}/proxy/{route}"
        missing = f"the operator's Service {access.namespace}/{access.service} is gone"
        if address := os.environ.get(RESULTS_VARIABLE):
            reply = _get_directly(f"{address.rstrip('/')}/{route}", query, access.key)
        else:
            detour = (
                f". If the API server can't reach port 8082 of the operator's pod, run kubectl "
                f"port-forward -n {access.namespace} service/{access.service} 8082, and set "
                f"{RESULTS_VARIABLE}=http://localhost:8082"
            )
            reply = self._get(path, missing, query, {KEY_HEADER: access.key}, detour)
        try:
            return kind.model_validate(reply)
        except ValidationError:
            raise CommandError(
                f"can't read the run's {part}; upgrade isotune here", FAILED
            ) from None

    def _get(
        self,
        path: str,
        missing: str,
        query: Mapping[str, int] = {},
        headers: Mapping[str, str] = {},
        if_unreachable: str = "",
    ) -> Any:
        status, body = self._exchange("GET", path, query, headers=headers, seconds=60)
        if status == 404:
            raise CommandError(missing, BAD_INPUT)
        if status != 200:
            advice = if_unreachable * (status >= 500)
            raise CommandError(f"the cluster answered {status}: {_message(body)}{advice}", FAILED)
        return json.loads(body)

    def _exchange(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: object = None,
        *,
        headers: Mapping[str, str] = {},
        seconds: int = WATCH_SECONDS + 10,
    ) -> tuple[int, bytes]:
        try:
            response = self._send(method, path, query, body, headers=headers, seconds=seconds)
            return response.status, response.read()
        except NO_ANSWER as error:
            cause = getattr(error, "reason", error)
            raise CommandError(
                f"can't reach the cluster at {self._host}: {cause}", FAILED
            ) from None

    def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any],
        body: object,
        *,
        headers: Mapping[str, str] = {},
        seconds: int = WATCH_SECONDS + 10,
    ) -> Any:
        kind = "application/apply-patch+yaml" if method == "PATCH" else "application/json"
        request = self._client.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Content-Type": kind, "Accept": "application/json", **headers},
            body=body,
            auth_settings=["BearerToken"],
        )
        return self._client.call_api(*request, _request_timeout=(10, seconds))


def _get_directly(url: str, query: Mapping[str, int], key: str) -> Any:
    try:
        fields = {name: str(value) for name, value in query.items()}
        headers = {KEY_HEADER: key}
        reply = urllib3.request(
            "GET", url, fields=fields, headers=headers, timeout=60, retries=False
        )
        if reply.status == 200:
            return reply.json()
        cause = f"it answered {reply.status}: {_message(reply.data)}"
    except (urllib3.exceptions.HTTPError, ValueError) as error:
        cause = str(error)
    raise CommandError(
        f"{RESULTS_VARIABLE}: can't read {url}; correct or unset it. {cause}", FAILED
    )


def _parsed(item: dict[str, Any]) -> TuningRun:
    """The cluster may have a newer release, whose CRD adds fields to every run."""
    try:
        return TuningRun.model_validate(item, extra="ignore")
    except ValidationError as error:
        raise CommandError(f"{item['metadata']['name']} is invalid: {mistakes(error)[0]}") from None


def _message(body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        return body.decode(errors="replace")[:500]
