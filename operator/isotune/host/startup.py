"""Makes the imports at a process's start cheaper."""

import contextlib
import gc
import importlib
import os
from collections.abc import Iterator

_AUTHORITIES = "SSL_CERT_FILE"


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


def import_aiohttp_without_tls() -> None:
    """Its import parses every authority's certificate twice. Afterwards it trusts fewer."""
    before = os.environ.get(_AUTHORITIES)
    os.environ[_AUTHORITIES] = os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        if before is None:
            del os.environ[_AUTHORITIES]
        else:
            os.environ[_AUTHORITIES] = before
