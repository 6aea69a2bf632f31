"""Enough of an API server for the operator's watches, which a test can break in many ways."""

import asyncio
import json

from aiohttp import web

from tests.support.runs import manifest

KINDS = {
    "/api/v1": ("pods", "Pod"),
    "/apis/batch/v1": ("jobs", "Job"),
    "/apis/isotune.dev/v1alpha1": ("tuningruns", "TuningRun"),
}


class StandInApiServer:
    """It keeps no history, so a watch from before its last change has expired."""

    def __init__(self, token):
        self.token, self.permitted = token, True
        self.runs, self._version, self._watches = {}, 1, []
        self.application = web.Application()
        self.application.add_routes([web.get("/{path:.*}", self._get)])

    def add(self, name):
        self._version += 1
        metadata = {"name": name, "uid": name, "namespace": "team", "generation": 1}
        metadata["resourceVersion"] = str(self._version)
        self.runs[name] = manifest() | {"metadata": metadata}
        self._tell("ADDED", self.runs[name])

    def remove(self, name):
        self._version += 1
        self._tell("DELETED", self.runs.pop(name))

    def cut_watches(self):
        for _, events in self._watches:
            events.put_nowait(None)
        self._watches.clear()

    def break_watches(self):
        self._tell("ERROR", {"code": 500, "message": "etcd has no leader"})

    def _tell(self, kind, run):
        for plural, events in self._watches:
            if plural == "tuningruns":
                events.put_nowait({"type": kind, "object": run})

    async def _get(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return web.json_response({"message": "Unauthorized"}, status=401)
        if (found := _discovery(request.path)) is not None:
            return web.json_response(found)
        if not self.permitted:
            return web.json_response({"message": "it is forbidden"}, status=403)
        plural = request.path.rpartition("/")[2]
        if "watch" in request.query:
            return await self._watch(request, plural)
        items = list(self.runs.values()) if plural == "tuningruns" else []
        metadata = {"resourceVersion": str(self._version)}
        return web.json_response({"metadata": metadata, "items": items})

    async def _watch(self, request, plural):
        events, stream = asyncio.Queue(), web.StreamResponse()
        if int(request.query["resourceVersion"]) < self._version:
            events.put_nowait({"type": "ERROR", "object": {"code": 410}})
        self._watches.append((plural, events))
        await stream.prepare(request)
        while event := await events.get():
            await stream.write(json.dumps(event).encode() + b"\n")
        request.transport.abort()
        return stream


def _discovery(path):
    if path == "/api":
        return {"versions": ["v1"]}
    if path == "/apis":
        named = [prefix.split("/")[2:] for prefix in KINDS if prefix.startswith("/apis")]
        return {
            "groups": [
                {"name": group, "preferredVersion": {"version": v}, "versions": [{"version": v}]}
                for group, v in named
            ]
        }
    if path in KINDS:
        # kopf starts no watch until it has found the resource of namespaces.
        kinds = [KINDS[path], *[("namespaces", "Namespace")] * (path == "/api/v1")]
        common = {"singularName": "", "namespaced": True, "verbs": ["list", "watch", "patch"]}
        return {"resources": [common | {"name": plural, "kind": kind} for plural, kind in kinds]}
    return None
