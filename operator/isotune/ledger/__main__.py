"""`python -m isotune.ledger SUBCOMMAND`: an administrator's commands, run in the operator's pod."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from isotune.ledger import backup, quota, retention
from isotune.ledger.database import Ledger
from isotune.ledger.engines import StorageError, connect
from isotune.ledger.reattach import reattach
from isotune.results import recovery
from isotune.results.units import counted
from isotune.schema.run import TuningRun


def main() -> None:
    parser = argparse.ArgumentParser("python -m isotune.ledger")
    subparsers = parser.add_subparsers(dest="subcommand", required=True)
    save = subparsers.add_parser("backup", help="write a copy of the database to standard output")
    save.add_argument("--to", type=Path, metavar="FOLDER", help="write a dated file there instead")
    save.add_argument("--keep", type=int, default=7, help="how many files of --to to keep")
    subparsers.add_parser(
        "reattach",
        help="after a restore, give runs that were created again their trials; "
        "reads `kubectl get tuningruns --all-namespaces -o json`",
    )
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
        match arguments.subcommand:
            case "backup" if arguments.to:
                if arguments.keep < 1 or not arguments.to.is_dir():
                    parser.error("--to must be a folder that exists, and --keep at least 1")
                print(backup.save_in(_file(url), arguments.to, arguments.keep))
            case "backup":
                backup.save(_file(url), sys.stdout.buffer)
            case "restore":
                backup.restore(sys.stdin.buffer, _file(url))
            case name:
                with closing(Ledger(url)) as ledger:
                    _WITH_LEDGER[name](ledger, arguments)
    except (StorageError, OSError) as error:
        sys.exit(str(error))


def _list(ledger: Ledger, _: argparse.Namespace) -> None:
    rows = [("UID", "NAMESPACE", "NAME", "TRIALS", "DELETED")]
    for run in ledger.do(retention.kept):
        at = run.deleted_at
        deleted = "-" if at is None else f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
        rows.append((run.uid, run.namespace or "-", run.name, str(run.trials), deleted))
    _print(rows)


def _usage(ledger: Ledger, _: argparse.Namespace) -> None:
    found = [[*map(str, each)] for each in ledger.do(quota.by_namespace)]
    _print([("NAMESPACE", "BYTES", "OF-DELETED-RUNS"), *found])


def _export(ledger: Ledger, arguments: argparse.Namespace) -> None:
    recovery.export(ledger, arguments.uid, sys.stdout)


def _reattach(ledger: Ledger, _: argparse.Namespace) -> None:
    try:
        items = json.load(sys.stdin.buffer)["items"]
        live = {each["metadata"]["uid"] for each in items}
    except (ValueError, LookupError, TypeError):
        sys.exit("standard input must be from: kubectl get tuningruns --all-namespaces -o json")
    for each in items:
        try:
            run = TuningRun.model_validate(each | {"status": None})
            said = ledger.do(reattach, run, live) or "has no earlier run in the ledger"
        except ValidationError:
            said = "left alone, since its spec is not valid"
        print(f"{each['metadata'].get('namespace')}/{each['metadata'].get('name')}: {said}")


def _purge(ledger: Ledger, arguments: argparse.Namespace) -> None:
    column, given, count = "uid" if arguments.uid is not None else "namespace", vars(arguments), 0
    while ledger.do(retention.remove_one, 0, **{column: given[column]}):
        count += 1
    if not count:
        sys.exit(
            f"no deleted run has the {column} {given[column]}; delete its TuningRun, or see list"
        )
    print(f"Removed {counted(count, 'run')}.")


_WITH_LEDGER = {
    "list": _list,
    "usage": _usage,
    "export": _export,
    "reattach": _reattach,
    "purge": _purge,
}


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
