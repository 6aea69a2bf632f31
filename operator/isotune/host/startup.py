"""Makes the imports at a process's start cheaper."""

import contextlib
import gc
from collections.abc import Iterator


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
