"""The `isotune` command."""

import sys


def main() -> None:
    # The import is most of the start-up, so that is where an early Ctrl-C arrives.
    try:
        from isotune.cli import app

        app.main()
    except KeyboardInterrupt:
        from isotune.runs.errors import INTERRUPTED

        sys.exit(INTERRUPTED)
