"""A local runner's process. It starts before it has a device, to import while the caller does.

So this module loads no model.
"""

import contextlib
import os
import select
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Self

from isotune.host import cores

if TYPE_CHECKING:
    from isotune.protocol.subcommands import EarlyStart, RunnerConfig

# -P: a file in the user's folder must not shadow a module.
RUNNER = (sys.executable, "-P", "-m", "isotune_runner")

_STOPPING_SECONDS = 10
_OUTPUT_KEPT = 4096
# More than a pipe holds, so that one read empties it.
_CHUNK = 2**20


class RunnerProcess:
    def __init__(
        self,
        environment: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        *,
        early: bool = False,
    ) -> None:
        """An `early` one is told to `begin` before it is told to `work`."""
        self.environment, self._printed = environment, b""
        ours, theirs = os.pipe()
        self._survey = os.fdopen(ours, "rb")
        with os.fdopen(theirs, "wb"):
            self._process = subprocess.Popen(
                [*RUNNER, "run", "--granted", *(["--early", str(theirs)] * early)],
                pass_fds=[*pass_fds, *[theirs] * early],
                env=environment,
                stdin=subprocess.PIPE,
                # Not a file, or a full disk would lose the words that say so.
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        assert self._process.stdout
        self._output = self._process.stdout
        os.set_blocking(self._output.fileno(), False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        self._output.close()
        self._survey.close()

    def begin(self, start: "EarlyStart") -> None:
        self._say(start.model_dump_json())

    def survey(self) -> bytes:
        """Waits for the answer to the query that `begin` sent. Empty if its process died."""
        pipes = [self._survey, self._output]  # A runner whose output was full would never answer.
        while self._survey not in select.select(pipes, [], [])[0] and self._read():
            pass
        return self._survey.readline()

    async def work(self, runner_config: "RunnerConfig") -> tuple[int, str]:
        """Returns its exit code, and the last that it printed. If cancelled, it stops it first."""
        import asyncio  # Slow, and the process is not to wait for that.

        allocation, process = runner_config.allocation, self._process
        # It has the caller's cores, which may be another runner's device.
        cores.move(
            process.pid, cores.untaken(allocation.spare) or allocation.cores or allocation.spare
        )
        self._say(runner_config.model_dump_json())
        # A thread of its own, as the loop's pool may have fewer than there are runners.
        waiter = ThreadPoolExecutor(1)
        ended = asyncio.wrap_future(waiter.submit(process.wait))
        waiter.shutdown(wait=False)
        loop = asyncio.get_running_loop()
        loop.add_reader(self._output, lambda: self._read() or loop.remove_reader(self._output))
        try:
            code = await asyncio.shield(ended)
        finally:
            process.terminate()
            try:
                await asyncio.wait([ended], timeout=_STOPPING_SECONDS)
            finally:
                loop.remove_reader(self._output)
        self._read()
        return code, self._printed.decode(errors="replace")

    def _say(self, line: str) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{line}\n".encode())

    def _read(self) -> bool:
        """Returns whether more may come."""
        try:
            chunk = os.read(self._output.fileno(), _CHUNK)
        except BlockingIOError:
            return True
        self._printed = (self._printed + chunk)[-_OUTPUT_KEPT:]
        return bool(chunk)
