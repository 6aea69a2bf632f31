"""`python -m isotune.ledger SUBCOMMAND`: an administrator's commands, run in the operator's pod."""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from isotune.ledger import backup, quota, retention
from isotune.ledger.database import Ledger
from isotune.ledger.engines import StorageError, connect
from isotune.results import recovery
from isotune.results.units import counted


def main() -> None:
    parser = argparse.ArgumentParser("python -m isotune.ledger")
    subparsers = parser.add_subparsers(dest="subcommand", required=True)
    subparsers.add_parser("backup", help="write a copy of a SQLite ledger to standard output")
    subparsers.add_parser(
        "restore", help="replace a SQLite ledger with the backup on standard input"
    )
    subparsers.add_parser("list", help="list every run that the ledger holds, deleted ones too")
    export = subparsers.add_parser("export", help="write a run and its trials to standard output")
    export.add_argument("uid", metavar="UID", help="as `list` shows it")
    subparsers.add_parser("usage", help="list the bytes that count against each namespace's quota")
    purge = subparsers.add_parser("purge", help="remove deleted runs now, for good")
    which = purge.add_mutually_exclusive_group(required=True)
    which.add_argument("--namespace", help="all deleted runs of this namespace")
    which.add_argument("--uid", help="one deleted run")
    arguments = parser.parse_args()
    if not (url := os.environ.get("ISOTUNE_DATABASE")):
        parser.error("set ISOTUNE_DATABASE to the ledger's URL, or run this in the operator's pod")
    try:
        if arguments.subcommand == "backup":
            backup.save(_file(url), sys.stdout.buffer)
        elif arguments.subcommand == "list":
            _list(url)
        elif arguments.subcommand == "usage":
            with closing(Ledger(url)) as ledger:
                found = [[*map(str, each)] for each in ledger.do(quota.by_namespace)]
            _print([("NAMESPACE", "BYTES", "OF-DELETED-RUNS"), *found])
        elif arguments.subcommand == "purge":
            _purge(url, "uid" if arguments.uid is not None else "namespace", vars(arguments))
        elif arguments.subcommand == "export":
            with closing(Ledger(url)) as ledger:
                recovery.export(ledger, arguments.uid, sys.stdout)
        else:
            backup.restore(sys.stdin.buffer, _file(url))
    except (StorageError, OSError) as error:
        sys.exit(str(error))


def _list(url: str) -> None:
    with closing(Ledger(url)) as ledger:
        kept = ledger.do(retention.kept)
    rows = [("UID", "NAMESPACE", "NAME", "TRIALS", "DELETED")]
    for run in kept:
        at = run.deleted_at
        deleted = "-" if at is None else f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
        rows.append((run.uid, run.namespace or "-", run.name, str(run.trials), deleted))
    _print(rows)


def _purge(url: str, column: str, given: Mapping[str, str]) -> None:
    count = 0
    with closing(Ledger(url)) as ledger:
        while ledger.do(retention.remove_one, 0, **{column: given[column]}):
            count += 1
    if not count:
        sys.exit(
            f"no deleted run has the {column} {given[column]}; delete its TuningRun, or see list"
        )
    print(f"Removed {counted(count, 'run')}.")


def _print(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _file(address: str) -> Path:
    url = connect(address).url
    if url.get_backend_name() != "sqlite":
        raise StorageError("this ledger is in PostgreSQL; use pg_dump and pg_restore")
    return Path(url.database or "")


if __name__ == "__main__":
    main()
