"""Ledgers with the tables of migration 0001, as release a43e74e made them."""

import json

import sqlalchemy

from isotune.ledger import schema
from isotune.ledger.engines import connect

_LIMITS = {"maxTrials": 100, "runners": 1, "timeout": 60, "buildTimeout": 120}
_NEW_RUN = {
    "namespace": "",
    "name": "run",
    "generation": 1,
    "is_timed": True,
    "read_key": "key",
    "created_at": 1,
    "updated_at": 2,
    "warnings": "[]",
    "active_seconds": 0,
    "trial_count": 0,
    "claim_count": 0,
    "best_arrival": 0,
    "exhausted": False,
    "finalist_count": 0,
    "lineup_count": 0,
    "finals_over": False,
}


def write(database, runs):
    """`runs` gives, for each UID, how that run differs from a new one."""
    engine, tables = connect(database), sqlalchemy.MetaData()
    with engine.begin() as sql:
        schema.migrate(sql, "0001")
        tables.reflect(sql)
        for uid, differences in runs.items():
            _insert(sql, tables.tables, uid, **differences)
    engine.dispose()


def _insert(sql, tables, uid, limits=(), goal="minimize", claimed=0, **columns):
    row = {
        "uid": uid,
        "limits": json.dumps(_LIMITS | dict(limits)),
        "objective": json.dumps({"metric": "score", "goal": goal, "reduce": "last"}),
    }
    sql.execute(tables["runs"].insert(), _NEW_RUN | row | columns)
    for key in range(claimed):
        claim = {"run": uid, "key": str(key), "runner": "a", "candidate": "{}"}
        sql.execute(tables["claims"].insert(), claim)
