"""The `isotune` command, as the Python API starts it: tied to its caller, with usual signals."""

import ctypes
import signal

from isotune.cli import main

ERROR_MARK = "\0"

_PR_SET_PDEATHSIG = 1

if __name__ == "__main__":
    # These outlive exec. With SIGCHLD ignored, every runner would seem to have ended well.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    # A notebook whose kernel is restarted must not leave a run holding the device.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    main(ERROR_MARK)
