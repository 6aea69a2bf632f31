"""Installs the cluster's programs: Debian's on the system, conda-forge's in the cache."""

import shutil

from tests.support import conda, debian
from tests.support.cluster.shell import run

# Each package, with a program that shows it is there.
DEBIAN = {
    "buildah": "buildah",
    "busybox-static": "busybox",
    "containerd": "containerd",
    "containernetworking-plugins": "/usr/lib/cni/bridge",
    "dnsmasq-base": "dnsmasq",
    "docker-registry": "docker-registry",
    "iproute2": "ip",
    "iptables": "iptables",
    "mmdebstrap": "mmdebstrap",
    "openssl": "openssl",
    "runc": "runc",
}
CONDA = (
    "etcd==3.4.16",
    "kubernetes-client==1.34.3",
    "kubernetes-helm==4.2.0",
    "kubernetes-server==1.34.3",
    "prometheus==2.34.0",
)
BIN = conda.prefix_of(*CONDA) / "bin"


def missing_packages():
    missing = [package for package, program in DEBIAN.items() if not shutil.which(program)]
    # The pause image holds busybox alone, so the dynamically linked one won't do.
    if (
        "busybox-static" not in missing
        and not run("ldd", shutil.which("busybox"), check=False).returncode
    ):
        missing.append("busybox-static")
    return missing


def install_debian():
    installed = debian.install(missing_packages)
    # Left enabled, the services that we brought would start at the next boot.
    if shutil.which("systemctl"):
        for service in {"containerd", "docker-registry"}.intersection(installed):
            run("systemctl", "disable", service, check=False)


def install_conda():
    conda.install(*CONDA)
