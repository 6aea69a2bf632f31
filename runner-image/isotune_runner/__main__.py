"""`python -m isotune_runner SUBCOMMAND`, which the operator and `isotune run` call."""

import argparse
import contextlib
import dataclasses
import os
import sys

from isotune.host.startup import lasting, without_certificates

with lasting():
    from isotune.protocol.subcommands import RunnerConfig
    from isotune.schema.names import LEDGER_VARIABLE, TOKEN_FILE_VARIABLE
    from isotune_runner.app import subcommands
    from isotune_runner.processes.serving import die_with_parent


def main() -> int:
    parser = argparse.ArgumentParser("python -m isotune_runner")
    subparsers = parser.add_subparsers(dest="subcommand", required=True)
    for subcommand, does in subcommands.SUBCOMMANDS.items():
        subparsers.add_parser(subcommand, help=f"{does}; JSON in, JSON out")
    run = subparsers.add_parser("run", help=f"work for the ledger at ${LEDGER_VARIABLE}")
    run.add_argument(
        "--granted", action="store_true", help="outside a pod: read a configuration first"
    )
    run.add_argument(
        "--early", type=int, metavar="FD", help="before that, read a query, and answer it there"
    )
    subparsers.add_parser("serve", help="compile for a run's runners, as a builder pod")
    arguments = parser.parse_args()

    if arguments.subcommand in subcommands.SUBCOMMANDS:
        die_with_parent()
        print(f"\n{subcommands.answer(arguments.subcommand, sys.stdin.read()).model_dump_json()}")
        return 0
    if getattr(arguments, "granted", False):
        die_with_parent()
    elif not {LEDGER_VARIABLE, TOKEN_FILE_VARIABLE} <= os.environ.keys():
        parser.error(f"{arguments.subcommand} needs ${LEDGER_VARIABLE} and ${TOKEN_FILE_VARIABLE}")
    if arguments.subcommand == "serve":
        from isotune_runner.app.builder_pod import serve

        return serve()
    return _run(arguments.granted, arguments.early)


def _run(allocated: bool, survey: int | None) -> int:
    from isotune_runner.processes import parents

    with parents.one_thread():
        with lasting(), without_certificates() if allocated else contextlib.nullcontext():
            from isotune_runner.app import early_start
            from isotune_runner.app.run_command import work
        allocation, early = None, None if survey is None else early_start.begin(survey)
        if allocated:
            runner_config = RunnerConfig.model_validate_json(sys.stdin.readline())
            allocation = runner_config.allocation
            parents.take_variables(runner_config.variables)
            early = early and dataclasses.replace(early, late_variables=runner_config.variables)
        started = parents.forked(), early or parents.forked()
    return work(allocation, started)


if __name__ == "__main__":
    sys.exit(main())
