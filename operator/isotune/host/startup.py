"""Makes the imports at a process's start cheaper."""

import contextlib
import gc
import os
from collections.abc import Iterator

_CERTIFICATES = "SSL_CERT_FILE"


@contextlib.contextmanager
def lasting() -> Iterator[None]:
    """For making objects that last as long as the process, such as modules.

    The collector would go through them again and again: as they are made, at the exit, and in
    each forked child, which would then have to copy their pages.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextlib.contextmanager
def without_certificates() -> Iterator[None]:
    """For a local run to import aiohttp, which would spend 60 ms on reading them."""
    before, os.environ[_CERTIFICATES] = os.environ.get(_CERTIFICATES), os.devnull
    try:
        yield
    finally:
        del os.environ[_CERTIFICATES]
        os.environ.update({} if before is None else {_CERTIFICATES: before})
