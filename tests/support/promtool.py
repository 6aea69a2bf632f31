"""Prometheus's checker. conda-forge's package lacks it, so it is unpacked from Debian's."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support import conda
from tests.support.cluster.shell import locked, run, say

PROGRAM = conda.FOLDER / "promtool"


def promtool(*arguments, input=None):
    """Raises, with its output, if it finds fault."""
    return run(shutil.which("promtool") or _installed(), *arguments, input=input)


def _installed():
    with locked(conda.FOLDER):
        if not PROGRAM.exists():
            if not shutil.which("apt-get"):
                pytest.skip("this needs promtool on the PATH, or apt to fetch it")
            say("installing promtool")
            _unpack()
    return PROGRAM


def _unpack():
    """Installing the package would also bring a Prometheus server and its user."""
    if os.geteuid() == 0:
        # The cluster's own installation may hold apt's lock, and then does the same.
        run("apt-get", "update", check=False)
    with tempfile.TemporaryDirectory(dir=conda.FOLDER) as folder:
        # Debian 12 has it in the server's package. Later releases may split it off.
        if run("apt-get", "download", "promtool", cwd=folder, check=False).returncode:
            run("apt-get", "download", "prometheus", cwd=folder)
        [package] = Path(folder).glob("*.deb")
        run("dpkg-deb", "--extract", package, f"{folder}/files")
        Path(folder, "files/usr/bin/promtool").replace(PROGRAM)
