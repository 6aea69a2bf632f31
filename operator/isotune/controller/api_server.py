"""Calls to the API server, in plain JSON: the client's own models drop and reject valid fields."""

import json
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import aiohttp
from kubernetes.aio import client, config

Object = dict[str, Any]

PAGE = 20
"""Objects in one answer. Each may have 1.5 MiB, and takes several times that once parsed."""
_TOKEN_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/token")


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        """A status of 0 means that there was no answer."""
        super().__init__(message)
        self.status = status


class ApiServer:
    def __init__(self, connection: client.ApiClient) -> None:
        self._connection = connection

    async def find(self, path: str) -> Object | None:
        return await self._unless_absent("GET", path, {})

    async def each(self, path: str, **query: str) -> AsyncIterator[Object]:
        position: dict[str, str] = {}
        while True:
            page = await self._call("GET", path, {"limit": str(PAGE), **query, **position})
            for item in page["items"]:
                yield item
            if not (token := page["metadata"].get("continue")):
                return
            position = {"continue": token}

    async def create(self, path: str, body: Object) -> Object:
        return await self._call("POST", path, {"fieldValidation": "Strict"}, body)

    async def replace(self, path: str, body: Object) -> Object:
        """Refused with 409 if the object has changed since `body` was read."""
        return await self._call("PUT", path, {}, body)

    async def delete(self, path: str) -> None:
        await self._unless_absent("DELETE", path, {"propagationPolicy": "Background"})

    async def delete_if_unchanged(self, path: str, uid: str, version: int) -> None:
        wanted = {"preconditions": {"uid": uid, "resourceVersion": str(version)}}
        try:
            await self._call("DELETE", path, {}, wanted | {"propagationPolicy": "Background"})
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    async def replace_status(self, path: str, uid: str, status: Object) -> Object:
        """The UID keeps it off a new object of the same name."""
        steps = [
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        return await self._call("PATCH", f"{path}/status", {}, steps, "application/json-patch+json")

    async def _unless_absent(
        self, method: str, path: str, query: Mapping[str, str]
    ) -> Object | None:
        try:
            return await self._call(method, path, query)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def _call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        body: object = None,
        content_type: str = "application/json",
    ) -> Object:
        request = await self._connection.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params={"Content-Type": content_type, "Accept": "application/json"},
            body=body,
            auth_settings=["BearerToken"],
        )
        try:
            response = await self._connection.call_api(*request, _request_timeout=30)
            content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(0, f"no answer to {method} {path}: {error!r}") from None
        try:
            answer: Object = json.loads(content)
        except ValueError:
            answer = {"message": content.decode(errors="replace")[:500]}
        if response.status >= 300:
            raise ApiError(response.status, answer.get("message", response.reason))
        return answer


def in_cluster() -> client.Configuration:
    configuration = client.Configuration()
    config.load_incluster_config(configuration, try_refresh_token=False)
    return with_token(configuration, _TOKEN_FILE)


def with_token(configuration: client.Configuration, file: Path) -> client.Configuration:
    """Reads `file` for each request. The client itself would show a replaced token for a minute."""

    def refresh(current: client.Configuration) -> None:
        current.api_key["BearerToken"] = f"Bearer {file.read_text().strip()}"

    refresh(configuration)
    configuration.refresh_api_key_hook = refresh
    return configuration
