"""Prepares claims of the driver gpu.nvidia.com for the kubelet. Tests publish the devices."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc

from tests.support.cluster import dra_runtime, kubelet_api, layout, watch
from tests.support.cluster.shell import run

DRIVER = "gpu.nvidia.com"
SOCKET = layout.KUBELET_HOME / "plugins_registry/test-dra.sock"
messages, services = kubelet_api.load("dra_plugin")
registration_messages, registration = kubelet_api.load("plugin_registration")


class Registration(registration.RegistrationServicer):
    def GetInfo(self, request, context):
        return registration_messages.Info(
            type="DRAPlugin", name=DRIVER, endpoint=str(SOCKET), versions=["v1.DRAPlugin"]
        )

    def NotifyRegistrationStatus(self, request, context):
        return registration_messages.Nothing()


class Plugin(services.DRAPluginServicer):
    def NodePrepareResources(self, request, context):
        for claim in request.claims:
            which = ("resourceclaim", claim.name, "--namespace", claim.namespace, "--output=json")
            status = json.loads(run(watch.KUBECTL, "get", *which).stdout)["status"]
            # A device is named for its UUID, in lower case.
            names = [each["device"] for each in status["allocation"]["devices"]["results"]]
            ids = [name.replace("gpu-", "GPU-") for name in names]
            for pod in status["reservedFor"]:
                dra_runtime.grant_file(claim.namespace, pod["name"]).write_text(",".join(ids))
        return self.NodeUnprepareResources(request, context)

    def NodeUnprepareResources(self, request, context):
        return messages.Outcomes(claims={each.uid: messages.Outcome() for each in request.claims})


def main():
    dra_runtime.GRANTS.mkdir(exist_ok=True)
    SOCKET.parent.mkdir(exist_ok=True)
    server = grpc.server(ThreadPoolExecutor(4))
    services.add_DRAPluginServicer_to_server(Plugin(), server)
    registration.add_RegistrationServicer_to_server(Registration(), server)
    server.add_insecure_port(f"unix:{SOCKET}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main()
