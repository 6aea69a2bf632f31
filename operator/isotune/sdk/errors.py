"""What the Python API raises."""

from isotune.schema.status import Status


class Error(Exception):
    """The base of the others. By itself: the ledger, the cluster or a program failed."""


class InputError(Error, ValueError):
    """The manifest, the name or the kubeconfig is wrong. The message says how."""


class RunFailed(Error):
    """The run ended in the phase `Failed`. `isotune.get` still reads its trials."""

    status: Status
    """The run's last status."""


class WaitTimeout(Error, TimeoutError):
    """The run has not ended yet. It goes on."""
