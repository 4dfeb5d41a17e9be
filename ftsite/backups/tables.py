"""Dump and load the database in PostgreSQL's COPY text format, one file per table.

Unlike pg_dump output, this needs no version-matched client, loads into any server version, and
contains no executable SQL. The schema is rebuilt from the migrations that the manifest lists.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from zipfile import ZipFile

from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder

EXCLUDED_TABLES = {"django_migrations", "django_session"}

quote_name = connection.ops.quote_name


@dataclass(frozen=True)
class DatabaseManifest:
    """Applied (app, name) migrations, column names by table, and last values by sequence."""

    migrations: list[list[str]]
    columns: dict[str, list[str]]
    sequences: dict[str, int]

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> DatabaseManifest:
        return cls(data["migrations"], data["columns"], data["sequences"])

    def to_json(self) -> dict[str, Any]:
        """Return the "database" object of `manifest.json`. Its keys are part of the format."""
        return {"migrations": self.migrations, "columns": self.columns, "sequences": self.sequences}


@contextmanager
def open_snapshot() -> Iterator[None]:
    """Run every query in the `with` block against one read-only snapshot of the database."""
    with transaction.atomic(durable=True), connection.cursor() as cursor:
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield


def dump_tables(archive: ZipFile) -> DatabaseManifest:
    """Write every table to `archive` and return the manifest. Call it inside `open_snapshot`."""
    with connection.cursor() as cursor:
        columns = {}
        for table in _list_tables():
            if table in EXCLUDED_TABLES:
                continue
            description = connection.introspection.get_table_description(cursor, table)
            columns[table] = [column.name for column in description]
            with (
                archive.open(f"tables/{table}", "w", force_zip64=True) as member,
                cursor.copy(f"COPY {_format_copy_target(table, columns[table])} TO STDOUT") as rows,
            ):
                for block in rows:
                    member.write(block)
        cursor.execute(
            "SELECT sequencename, last_value FROM pg_sequences "
            "WHERE schemaname = current_schema() AND last_value IS NOT NULL"
        )
        sequences = dict(cursor.fetchall())
        sequences.pop("django_migrations_id_seq", None)
        applied = MigrationRecorder(connection).applied_migrations()
        return DatabaseManifest([list(migration) for migration in applied], columns, sequences)


def is_supported(manifest: DatabaseManifest) -> bool:
    """Return whether this version has every migration that `manifest` lists."""
    known_migrations = MigrationExecutor(connection).loader.disk_migrations
    return all((app, name) in known_migrations for app, name in manifest.migrations)


def load_tables(archive: ZipFile, manifest: DatabaseManifest) -> None:
    """Atomically replace the database with the archive's, at the archive's schema version."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {', '.join(map(quote_name, _list_tables()))} CASCADE")
        executor = MigrationExecutor(connection)
        applied = {tuple(migration) for migration in manifest.migrations}
        full_plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
        plan: Any = [step for step in full_plan if (step[0].app_label, step[0].name) in applied]
        executor.migrate(None, plan=plan)
        cursor.execute(f"TRUNCATE {', '.join(map(quote_name, manifest.columns))}")
        # A migration that adds a foreign key makes it immediate for the rest of the transaction.
        cursor.execute("SET CONSTRAINTS ALL DEFERRED")
        for table, columns in manifest.columns.items():
            with (
                archive.open(f"tables/{table}") as member,
                cursor.copy(f"COPY {_format_copy_target(table, columns)} FROM STDIN") as rows,
            ):
                shutil.copyfileobj(member, rows)
        for sequence, value in manifest.sequences.items():
            cursor.execute("SELECT setval(to_regclass(%s), %s)", [quote_name(sequence), value])


def _list_tables() -> list[str]:
    """Return only this project's tables; the database may contain other applications' tables."""
    model_tables = connection.introspection.django_table_names(only_existing=True)
    return sorted([*model_tables, "django_migrations"])


def _format_copy_target(table: str, columns: list[str]) -> str:
    return f"{quote_name(table)} ({', '.join(map(quote_name, columns))})"
