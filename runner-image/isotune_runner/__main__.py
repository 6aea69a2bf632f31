"""`python -m isotune_runner VERB`. The operator and `isotune run` call this; people need not."""

import argparse
import os
import sys
import tempfile

from isotune.host.startup import import_aiohttp_without_tls, lasting

with lasting():
    from isotune.protocol.subcommands import Briefing
    from isotune.schema.names import LEDGER_VARIABLE, TOKEN_FILE_VARIABLE
    from isotune_runner.app import subcommands
    from isotune_runner.processes.serving import die_with_parent


def main() -> int:
    parser = argparse.ArgumentParser("python -m isotune_runner")
    verbs = parser.add_subparsers(dest="verb", required=True)
    for verb, does in subcommands.VERBS.items():
        verbs.add_parser(verb, help=f"{does}; JSON in, JSON out")
    run = verbs.add_parser("run", help=f"work for the ledger at ${LEDGER_VARIABLE}")
    run.add_argument("--granted", action="store_true", help="outside a pod: read a briefing first")
    arguments = parser.parse_args()

    if arguments.verb in subcommands.VERBS:
        die_with_parent()
        print(f"\n{subcommands.answer(arguments.verb, sys.stdin.read()).model_dump_json()}")
        return 0
    if arguments.granted:
        die_with_parent()
    elif not {LEDGER_VARIABLE, TOKEN_FILE_VARIABLE} <= os.environ.keys():
        parser.error(f"run needs ${LEDGER_VARIABLE} and ${TOKEN_FILE_VARIABLE}")
    return _run(arguments.granted)


def _run(granted: bool) -> int:
    from isotune_runner.processes import parents

    with parents.one_thread():
        with lasting():
            if granted or not os.environ[LEDGER_VARIABLE].startswith("https:"):
                import_aiohttp_without_tls()
            from isotune_runner.app.run_command import work
        grant = None
        if granted:
            briefing = Briefing.model_validate_json(sys.stdin.readline())
            os.environ.update(briefing.variables)
            grant, tempfile.tempdir = briefing.grant, None
        started = parents.forked(), parents.forked()
    return work(grant, started)


if __name__ == "__main__":
    sys.exit(main())
