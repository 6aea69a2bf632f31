"""`isotune exec`. It becomes the command, so signals, the terminal and the status are its own."""

import os
import shutil
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from isotune.host import cores
from isotune.local.lock_holder import keep_until_exit
from isotune.local.subcommands import discover_devices
from isotune.protocol.subcommands import DeviceQuery
from isotune.runs.device_claims import claim
from isotune.runs.errors import FAILED, CommandError
from isotune.terminal import printing

# As a shell has them.
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127


def execute(command: Sequence[str], model: str | None) -> NoReturn:
    program = command[0]
    # Before the queue, which may take hours.
    if not shutil.which(program):
        if os.sep in program and Path(program).exists():
            raise CommandError(f"{program} is not executable", _NOT_EXECUTABLE)
        raise CommandError(f"{program}: command not found", _NOT_FOUND)
    found = discover_devices(DeviceQuery(kind="cuda", model=model), os.environ)
    if not found.devices:
        why = found.notes[0].replace("device.model", "--model")
        raise CommandError(f"isotune exec needs an NVIDIA GPU: {why}", FAILED)
    [reservation] = claim(found, f"exec {Path(program).name}", printing.say)
    gpu = reservation.allocation.device
    shared = f", which is {gpu.shared}" if gpu.shared else ""
    printing.say(f"Running on {gpu.id} ({gpu.model}){shared}")

    keep_until_exit(reservation.lock)
    cores.move(0, cores.allowed())
    # Python ignores these for itself, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(program, list(command), os.environ | {"CUDA_VISIBLE_DEVICES": gpu.id})
    except OSError as error:
        raise CommandError(f"can't run {program}: {error.strerror}", _NOT_EXECUTABLE) from None
