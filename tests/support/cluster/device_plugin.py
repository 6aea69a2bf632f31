"""Offers the kubelet two GPUs and, as NVIDIA's plugin does, brings a driver to who holds one."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

from tests.support.cluster import drivers, kubelet_api, layout

FOLDER = layout.KUBELET_HOME / "device-plugins"
SOCKET = FOLDER / "test-gpu.sock"
messages, services = kubelet_api.load("device_plugin")


class Plugin(services.DevicePluginServicer):
    def GetDevicePluginOptions(self, request, context):
        return messages.Nothing()

    def ListAndWatch(self, request, context):
        yield messages.Devices(devices=[{"id": id, "health": "Healthy"} for id in layout.GPU_IDS])
        # The kubelet takes the end of this stream for the plugin's death.
        closed = threading.Event()
        if context.add_callback(closed.set):
            closed.wait()

    def Allocate(self, request, context):
        grant = json.loads(drivers.GRANT.read_text())
        return messages.Grants(
            containers=[
                messages.Grant(
                    environment=grant["environment"]
                    | {"NVIDIA_VISIBLE_DEVICES": ",".join(container.ids)},
                    mounts=grant["mounts"],
                )
                for container in request.containers
            ]
        )


def main():
    kubelet = FOLDER / "kubelet.sock"
    while not kubelet.exists():
        time.sleep(0.1)
    server = grpc.server(ThreadPoolExecutor(4))
    services.add_DevicePluginServicer_to_server(Plugin(), server)
    server.add_insecure_port(f"unix:{SOCKET}")
    server.start()
    with kubelet_api.connect(kubelet) as channel:
        plugin = messages.Plugin(
            version="v1beta1", socket=SOCKET.name, resource=layout.GPU_RESOURCE
        )
        services.RegistrationStub(channel).Register(plugin, timeout=30, wait_for_ready=True)
    # A kubelet that starts again deletes the socket. The node then starts us again, to register.
    while SOCKET.exists():
        time.sleep(0.5)
    os._exit(0)


if __name__ == "__main__":
    main()
