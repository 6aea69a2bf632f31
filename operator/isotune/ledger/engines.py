"""Connects to SQLite or PostgreSQL. In both, one transaction at a time has the whole ledger."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

_FORM = "postgresql://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded"
_LOCK = int.from_bytes(b"isotune")
# So that a server that has vanished is an error within seconds. A URL may override them.
_TIMEOUTS = {"connect_timeout": "10", "keepalives_idle": "10", "tcp_user_timeout": "20000"}


class StorageError(Exception):
    """The database can't be used."""


def connect(address: str | URL) -> Engine:
    try:
        url = make_url(address.strip() if isinstance(address, str) else address)
    except (ArgumentError, ValueError):
        # Not quoted, since it may hold a password.
        raise StorageError(f"the database's URL is malformed; write it as {_FORM}") from None
    match url.get_backend_name():
        case "sqlite":
            return _sqlite(url)
        case "postgresql" | "postgres":
            return _postgresql(url)
        case other:
            raise StorageError(f"the ledger can't be kept in {other}; give a URL such as {_FORM}")


def _sqlite(url: URL) -> Engine:
    engine = create_engine(url, connect_args={"timeout": 30, "isolation_level": None})
    opened: int | None = None

    @event.listens_for(engine, "connect")
    def _configure(connection: Any, _: Any) -> None:
        for pragma in ("journal_mode=WAL", "foreign_keys=ON"):
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def _begin(connection: Connection) -> None:
        nonlocal opened
        # SQLite would go on writing to a deleted file, and acknowledge what it will then lose.
        if (inode := _inode(url)) != (opened or inode) or not inode:
            raise StorageError(f"{url.database} has been deleted or replaced")
        opened = inode
        # FULL: a report is on the disk before it is acknowledged, and so is all that came before.
        level = "NORMAL" if connection.get_execution_options().get("unsynced") else "FULL"
        if connection.info.get("level") != level:
            connection.exec_driver_sql(f"PRAGMA synchronous={level}")
            connection.info["level"] = level
        # Local runs share one file. A deferred transaction that read first could not then write.
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    return engine


def _inode(url: URL) -> int | None:
    try:
        return Path(url.database or "").stat().st_ino
    except OSError:
        return None


def _postgresql(url: URL) -> Engine:
    if "@" in (url.host or ""):
        raise StorageError(f"the database's password holds an @; write the URL as {_FORM}")
    url = url.set(drivername="postgresql+psycopg", query=_TIMEOUTS | dict(url.query))
    engine = create_engine(url, pool_pre_ping=True)

    @event.listens_for(engine, "begin")
    def _begin(connection: Connection) -> None:
        # An operator on a node that is cut off may still be running when the next one starts.
        connection.exec_driver_sql(
            "SELECT set_config('idle_in_transaction_session_timeout', '60s', true), "
            f"pg_advisory_xact_lock({_LOCK})"
        )

    return engine
