"""What nodes' labels say of their GPUs."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from isotune.controller import device_claims
from isotune.controller.api_server import ApiError, ApiServer, Object
from isotune.schema.names import GPU_RESOURCE

_log = logging.getLogger(__name__)

NVIDIA_PRODUCT = "nvidia.com/gpu.product"
GKE_PRODUCT = "cloud.google.com/gke-accelerator"
PRODUCT_LABELS = (NVIDIA_PRODUCT, GKE_PRODUCT)


@dataclass(frozen=True)
class SharingLabel:
    """A label that shows a node's GPUs to be shared."""

    key: str
    values: tuple[str, ...] = ()
    """If there are none, any value shows it."""

    def is_on(self, labels: Mapping[str, str]) -> bool:
        return self.key in labels and (not self.values or labels[self.key] in self.values)


SIGNS_OF_SHARING = (
    SharingLabel("nvidia.com/gpu.sharing-strategy", ("time-slicing", "mps")),
    SharingLabel("nvidia.com/gpu.slices.gi"),
    SharingLabel("nvidia.com/vgpu.present", ("true",)),
    SharingLabel("cloud.google.com/gke-gpu-sharing-strategy"),
    SharingLabel("cloud.google.com/gke-gpu-partition-size"),
)


@dataclass(frozen=True)
class Node:
    name: str
    labels: Mapping[str, str]
    resources: tuple[str, ...] = (GPU_RESOURCE,)
    """The GPUs that it offers, and parts of them, such as `nvidia.com/mig-1g.5gb`."""
    whole: str = GPU_RESOURCE
    """The resource that runners ask for."""

    @property
    def sharing(self) -> str | None:
        """What shows that it has no whole GPU to give."""
        for sign in SIGNS_OF_SHARING:
            if sign.is_on(self.labels):
                return f"{sign.key}={self.labels[sign.key]}"
        return None if self.whole in self.resources else f"only {self.resources[0]}"

    @property
    def products(self) -> dict[str, str]:
        return {key: self.labels[key] for key in PRODUCT_LABELS if key in self.labels}

    @classmethod
    def parse(cls, body: Object, whole: str = GPU_RESOURCE) -> Self:
        offered = body.get("status", {}).get("allocatable", {}).items()
        kinds = (whole, "nvidia.com/mig-")
        resources = tuple(
            name for name, count in offered if name.startswith(kinds) and count != "0"
        )
        return cls(body["metadata"]["name"], body["metadata"].get("labels", {}), resources, whole)


def _devices(listing: Object) -> list[Node]:
    """A ResourceSlice's GPUs, each as a node that has only that one."""
    spec, found = listing["spec"], []
    for device in spec.get("devices", []) if spec["driver"] == device_claims.DRIVER else []:
        texts = {key: each.get("string") for key, each in device.get("attributes", {}).items()}
        labels = {NVIDIA_PRODUCT: texts["productName"]} if texts.get("productName") else {}
        kind = f"devices of type {texts.get('type')}"
        whole = f"devices of type {device_claims.WHOLE}"
        found.append(Node(spec.get("nodeName") or spec["pool"]["name"], labels, (kind,), whole))
    return found


class GpuNodes:
    """Lists nodes when a run needs them. A watch would cost far more, for so rare a question."""

    def __init__(
        self,
        api: ApiServer,
        clock: Callable[[], float] = time.monotonic,
        resource: str = GPU_RESOURCE,
        dra: bool = False,
    ) -> None:
        self._dra = dra
        self._api, self._clock, self._resource = api, clock, resource
        self._turn = asyncio.Lock()
        self._nodes: Sequence[Node] = ()
        self._read_at = -math.inf
        self._failing = False

    async def read(self, max_age: float) -> Sequence[Node]:
        """Empty if nodes have never been readable: runners are then placed without them."""
        async with self._turn:
            if self._clock() - self._read_at > max_age:
                try:
                    self._nodes, self._failing = await self._list(), False
                except ApiError as error:
                    if not self._failing:
                        _log.warning("can't list nodes, so their labels go unexplained: %s", error)
                    self._failing = True
                self._read_at = self._clock()
            return self._nodes

    async def _list(self) -> list[Node]:
        if self._dra:
            slices = self._api.each(f"{device_claims.API}/resourceslices")
            return [node async for body in slices for node in _devices(body)]
        nodes = [Node.parse(body, self._resource) async for body in self._api.each("/api/v1/nodes")]
        return [node for node in nodes if node.resources]
