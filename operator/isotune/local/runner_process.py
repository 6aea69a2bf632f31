"""A local runner's process. It starts before it has a device, to import while the caller does."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from isotune.host import cores
from isotune.local.subcommands import RUNNER
from isotune.protocol.subcommands import RunnerConfig

_STOPPING_SECONDS = 10
_OUTPUT_KEPT = 4096


class RunnerProcess:
    def __init__(self, environment: Mapping[str, str], pass_fds: Sequence[int] = ()) -> None:
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        self._process = subprocess.Popen(
            [*RUNNER, "run", "--granted"],
            pass_fds=pass_fds,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        self._output.close()

    async def work(self, runner_config: RunnerConfig) -> tuple[int, str]:
        """Returns its exit code, and the last that it printed. If cancelled, it stops it first."""
        import asyncio  # Slow, and the process is not to wait for that.

        allocation, process = runner_config.allocation, self._process
        # It has the caller's cores, which may be another runner's device.
        cores.move(
            process.pid, cores.untaken(allocation.spare) or allocation.cores or allocation.spare
        )
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(process.stdin.fileno(), f"{runner_config.model_dump_json()}\n".encode())
        # A thread of its own, as the loop's pool may have fewer than there are runners.
        waiter = ThreadPoolExecutor(1)
        ended = asyncio.wrap_future(waiter.submit(process.wait))
        waiter.shutdown(wait=False)
        try:
            code = await asyncio.shield(ended)
        finally:
            process.terminate()
            await asyncio.wait([ended], timeout=_STOPPING_SECONDS)
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
        return code, self._output.read().decode(errors="replace")
