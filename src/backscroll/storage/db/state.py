"""A key-value store for installation-wide state."""

import json
from typing import Any

from backscroll.storage.db.database import Transaction


async def read_state(tx: Transaction, key: str) -> Any:
    """Return the JSON value stored under `key`, or None."""
    stored = await tx.fetch_value("SELECT CAST(value AS text) FROM state WHERE key = :key", key=key)
    return None if stored is None else json.loads(stored)


async def write_state(tx: Transaction, key: str, value: object) -> None:
    """Store `value` as JSON under `key`, replacing any earlier value."""
    await tx.execute(
        """
        INSERT INTO state VALUES (:key, CAST(CAST(:value AS text) AS jsonb))
        ON CONFLICT (key) DO UPDATE SET value = excluded.value
        """,
        key=key,
        value=json.dumps(value),
    )
