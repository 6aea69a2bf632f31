"""Brings a database to this release's tables. Alembic is slow to import, so only upgrades do."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table, inspect

from isotune.ledger import tables
from isotune.ledger.engines import StorageError

_MIGRATIONS = Path(__file__).with_name("migrations")
_VERSION = Table(
    "alembic_version",
    MetaData(),
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)


def revisions() -> list[str]:
    """Oldest first. A migration's file is named for its revision."""
    files = (_MIGRATIONS / "versions").glob("[0-9]*.py")
    return sorted(each.name.partition("_")[0] for each in files)


def make_current(sql: Connection) -> None:
    known = revisions()
    current = sql.scalar(_VERSION.select()) if inspect(sql).has_table(_VERSION.name) else None
    if current is None:
        tables.metadata.create_all(sql, checkfirst=False)
        _VERSION.create(sql, checkfirst=True)
        sql.execute(_VERSION.insert().values(version_num=known[-1]))
    elif current not in known:
        raise _too_new(sql)
    elif current != known[-1]:
        migrate(sql)


def check_still(sql: Connection, revision: str) -> None:
    """In a rolling upgrade, a newer replica migrates the tables while this one still runs."""
    if (sql.scalar(_VERSION.select()) or "") > revision:
        raise _too_new(sql)


def _too_new(sql: Connection) -> StorageError:
    name = sql.engine.url.database
    return StorageError(f"{name} was written by a newer isotune; upgrade to read it")


def migrate(sql: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": sql})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, revision)
