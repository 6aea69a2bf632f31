import faulthandler
import importlib
import signal
import sys
from pathlib import Path

from isotune_runner.errors import Unavailable
from scripts.gpu_kit.stages import Fault, Stage

name, folder, *flags = sys.argv[1:]
# A stage that hangs is interrupted, perhaps within a driver's call. Its log then says where.
faulthandler.register(signal.SIGINT, chain=True)
stage = Stage(Path(folder), quick="--quick" in flags)
try:
    importlib.import_module(f"{__package__}.{name}").run(stage)
except (Fault, Unavailable) as error:
    stage.require(False, str(error))
sys.exit(bool(stage.faults))
