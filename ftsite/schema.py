"""Migrate the database to this version's schema."""

from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.executor import MigrationExecutor

from ftsite import __version__
from ftsite.errors import UserError

MIGRATION_LOCK_ID = 0


def migrate_database() -> None:
    """Apply pending migrations under an advisory lock. Reject a newer version's database."""
    try:
        connection.ensure_connection()
    except OperationalError as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"Cannot reach the database: {reason}. Check DATABASE_URL.") from error
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK_ID])
        try:
            executor = MigrationExecutor(connection)
            _reject_newer_schema(executor)
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK_ID])


def _reject_newer_schema(executor: MigrationExecutor) -> None:
    loader = executor.loader
    if unknown_migrations := sorted(
        loader.applied_migrations.keys() - loader.disk_migrations.keys()
    ):
        raise UserError(
            f"This data was written by a newer version of Finding Things than {__version__} (it "
            f"has the migration {'.'.join(unknown_migrations[0])}). Upgrade, or restore an earlier "
            "backup. Nothing was changed."
        )
