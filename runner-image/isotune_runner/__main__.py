"""`python -m isotune_runner VERB`. The operator and `isotune run` call this; people need not."""

import argparse
import os
import sys

from isotune.api.starting import import_aiohttp_without_tls, lasting

with lasting():
    from isotune.api.names import LEDGER_VARIABLE, TOKEN_FILE_VARIABLE
    from isotune.api.verbs import Grant
    from isotune_runner import errands
    from isotune_runner.processes.serving import die_with_parent


def main() -> int:
    parser = argparse.ArgumentParser("python -m isotune_runner")
    verbs = parser.add_subparsers(dest="verb", required=True)
    for verb, does in errands.VERBS.items():
        verbs.add_parser(verb, help=f"{does}; JSON in, JSON out")
    run = verbs.add_parser("run", help=f"work for the ledger at ${LEDGER_VARIABLE}")
    run.add_argument("--grant", type=Grant.model_validate_json, help="its device, outside a pod")
    arguments = parser.parse_args()

    if arguments.verb in errands.VERBS:
        die_with_parent()
        print(f"\n{errands.answer(arguments.verb, sys.stdin.read()).model_dump_json()}")
        return 0
    if not {LEDGER_VARIABLE, TOKEN_FILE_VARIABLE} <= os.environ.keys():
        parser.error(f"run needs ${LEDGER_VARIABLE} and ${TOKEN_FILE_VARIABLE}")
    if arguments.grant:
        die_with_parent()
    with lasting():
        if not os.environ[LEDGER_VARIABLE].startswith("https:"):
            import_aiohttp_without_tls()
        from isotune_runner.shift import work
    return work(arguments.grant)


if __name__ == "__main__":
    sys.exit(main())
