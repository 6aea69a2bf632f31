"""The far side of a call: what runs in a fork server and in its children."""

import contextlib
import ctypes
import os
import pickle
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from isotune.host.startup import lasting
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from isotune_runner.processes import process_tree

HEADER = struct.Struct("!Q")
_PR_SET_PDEATHSIG = 1
_AFRESH = "from isotune_runner.processes.serving import resume; resume()"


def frame(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return HEADER.pack(len(body)) + body


def die_with_parent(dies: bool = True) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL if dies else 0)


class Server:
    """Each call is a function, given this server and its own arguments."""

    def __init__(self, calls: socket.socket, descriptors: socket.socket | None = None) -> None:
        self._calls = calls
        self._descriptors = descriptors
        self._state: Any = None
        self._children: set[int] = set()

    def serve(self) -> NoReturn:
        """Until the runner closes the socket, or dies."""
        pid = os.getpid()
        try:
            with self._calls.makefile("rb") as stream, contextlib.suppress(ConnectionError):
                while header := stream.read(HEADER.size):
                    answer = self._answer(stream.read(HEADER.unpack(header)[0]))
                    if os.getpid() != pid:
                        os._exit(0)  # A candidate forked, and both returned. One answer will do.
                    self._calls.sendall(answer)
        except BaseException:
            traceback.print_exc()
        finally:
            for pid in list(self._children):
                self.stop(pid)
            os._exit(0)

    def _answer(self, request: bytes) -> bytes:
        try:
            function, arguments = pickle.loads(request)
            return frame((function(self, *arguments), None))
        except (CandidateError, WorkloadError, Unavailable) as error:
            return frame((None, error))
        except Exception:
            # Other exceptions may not pickle, or may need the compiler in order to unpickle.
            return frame((None, traceback.format_exc(limit=-3)))

    def prepare(self, make: Callable[..., object], arguments: Sequence[object]) -> None:
        # This may never return. Afterwards it must outlive the runner, to stop its children.
        die_with_parent()
        with lasting():
            self._state = make(*arguments)
        die_with_parent(False)

    def become(self, make: Callable[..., object], arguments: Sequence[object]) -> None:
        self._state = make(self._state, *arguments)

    def apply(self, method: Callable[..., object], arguments: Sequence[object]) -> object:
        return method(self._state, *arguments)

    def restart(self, environment: Mapping[str, str]) -> NoReturn:
        """`resume` answers this call."""
        self._calls.set_inheritable(True)
        arguments = [sys.executable, "-P", "-c", _AFRESH, str(self._calls.fileno())]
        os.execve(sys.executable, arguments, environment)

    def fork(self, cores: Sequence[int]) -> int:
        assert self._descriptors
        _, (calls, output), _, _ = socket.recv_fds(self._descriptors, 1, 2)
        sys.stdout.flush()
        if pid := os.fork():
            # In both processes, so that the group exists whichever runs first.
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            os.close(calls)
            os.close(output)
            self._children.add(pid)
            return pid
        try:
            os.setpgid(0, 0)
            die_with_parent()
            process_tree.become_a_child()
            os.sched_setaffinity(0, cores)
            for descriptor in (1, 2):
                os.dup2(output, descriptor)
            for descriptor in (output, self._calls.detach(), self._descriptors.detach()):
                os.close(descriptor)
            os.set_inheritable(calls, False)
            child = Server(socket.socket(fileno=calls))
            child._state = self._state
            child.serve()
        finally:
            os._exit(1)

    def stop(self, pid: int) -> int:
        """Kills a child and all that it started. Returns its exit code, or minus its signal."""
        self._children.remove(pid)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)  # It may have left its own group.
        status = os.waitpid(pid, 0)[1]
        process_tree.reap_orphans(spare=self._children)
        return os.waitstatus_to_exitcode(status)


def main() -> None:
    serve_forks(*map(int, sys.argv[1:]))


def serve_forks(calls: int, descriptors: int) -> NoReturn:
    for each in (calls, descriptors):
        os.set_inheritable(each, False)
    process_tree.become_a_fork_server()
    Server(socket.socket(fileno=calls), socket.socket(fileno=descriptors)).serve()


def resume() -> None:
    calls = socket.socket(fileno=int(sys.argv.pop()))
    calls.set_inheritable(False)

    def let_go() -> None:
        if calls.fileno() >= 0:
            os.close(calls.detach())

    # A forked process that kept the socket open would make a crash here look like a hang.
    os.register_at_fork(after_in_child=let_go)
    calls.sendall(frame((None, None)))
    Server(calls).serve()
