"""What the ledger acknowledged, by the runners' own logs and so from outside the ledger."""

import contextlib
import re
import threading

from tests.support.cluster import layout

_RECEIPT = re.compile(r" trial (\d+): Measured, (\S+)\n")


class Receipts:
    """A pod's log is deleted with it, so each is opened as soon as it appears."""

    def __init__(self, namespace):
        self._pattern, self._logs = f"*pods/{namespace}_*/runner/*.log", {}
        self._over = threading.Event()
        self._opener = threading.Thread(target=self._open_new_logs)
        self._opener.start()

    def close(self):
        self._over.set()
        self._opener.join()
        for log in self._logs.values():
            log.close()

    def by_pod(self):
        """`{pod: [(a trial's number, its value)]}`"""
        found = {}
        for path, log in dict(self._logs).items():
            log.seek(0)
            pod = path.parents[1].name.split("_")[1]
            found[pod] = [(int(n), float(value)) for n, value in _RECEIPT.findall(log.read())]
        return found

    def _open_new_logs(self):
        while not self._over.wait(0.25):
            with contextlib.suppress(FileNotFoundError):
                for path in set(layout.LOGS.glob(self._pattern)) - self._logs.keys():
                    self._logs[path] = path.open()
