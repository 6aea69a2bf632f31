"""Installs Debian's packages on the system."""

import contextlib
from pathlib import Path

from tests.support.cluster import layout
from tests.support.cluster.shell import locked, run, say

_PATIENCE = ("--option", "DPkg::Lock::Timeout=300")


def install(find_missing):
    """Returns what it installed. It asks what is missing once it has its turn."""
    # `apt-get update` doesn't wait for apt's lock, so our own processes take turns.
    with locked(layout.CACHE / "apt"):
        if missing := find_missing():
            say(f"installing {', '.join(missing)}")
            run("apt-get", "update", *_PATIENCE)
            with _no_service_starts():
                run(
                    *("apt-get", "install", "--yes", "--no-install-recommends", *_PATIENCE),
                    *missing,
                    env={"DEBIAN_FRONTEND": "noninteractive"},
                )
        return missing


@contextlib.contextmanager
def _no_service_starts():
    """Debian's packages ask policy-rc.d before they start a service. An existing one stands."""
    policy = Path("/usr/sbin/policy-rc.d")
    if policy.exists():
        yield
        return
    policy.write_text("#!/bin/sh\nexit 101\n")
    try:
        policy.chmod(0o755)
        yield
    finally:
        policy.unlink()
