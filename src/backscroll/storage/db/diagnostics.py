"""Diagnostic queries about the Postgres server."""

from backscroll.storage.db.database import Transaction


async def get_server_version(tx: Transaction) -> str:
    """Return the Postgres version number."""
    return str(await tx.fetch_value("SHOW server_version")).split()[0]


async def is_read_only(tx: Transaction) -> bool:
    """Return whether the transaction is read-only, as on a replica."""
    return bool(await tx.fetch_value("SHOW transaction_read_only") == "on")


async def has_other_clients(tx: Transaction) -> bool:
    """Return whether any other client is connected to this database."""
    sql = """
        SELECT count(*) FROM pg_stat_activity
        WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
    """
    return bool(await tx.fetch_value(sql))
