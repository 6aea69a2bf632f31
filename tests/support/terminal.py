"""Runs a program with a real pseudo-terminal as its standard error."""

import contextlib
import os
import re
import subprocess
import termios

from tests.support.shell import PROGRAM


class Terminal:
    def __init__(self, shell, *arguments, columns=80, term="xterm"):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (24, columns))
        overriding = ("COLUMNS", "LINES", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "FORCE_COLOR")
        environment = {k: v for k, v in shell.environment.items() if k not in overriding}
        self.process = subprocess.Popen(
            [PROGRAM, *arguments],
            cwd=shell.folder,
            env=environment | {"TERM": term},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=slave,
        )
        os.close(slave)
        self._bytes = b""

    @property
    def raw(self):
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        """All that was ever drawn, without controls."""
        return (
            re.sub(r"\x1b\[[?\d;]*[A-Za-z]", "", self.raw).replace("\r\n", "\n").replace("\r", "\n")
        )

    def read_until(self, pattern):
        while not re.search(pattern, self.text):
            assert self._read(), self.text

    def finish(self):
        """Returns the exit code and standard output."""
        while self._read():
            pass
        os.close(self._master)
        out = self.process.communicate()[0].decode()
        return self.process.returncode, out

    def _read(self):
        # Linux answers EIO once the other end is closed.
        with contextlib.suppress(OSError):
            self._bytes += (more := os.read(self._master, 65536))
            return bool(more)
        return False
