"""Stores who owns the bot where OWNER_IDS is not set."""

import secrets

from backscroll.storage.db.database import Transaction
from backscroll.storage.db.state import read_state

_OWNERS_KEY = "owners"
_NONCE_KEY = "owner_claim_nonce"


async def load_owner_ids(tx: Transaction) -> frozenset[int]:
    """Return the ids of the stored owners."""
    return frozenset(await read_state(tx, _OWNERS_KEY) or ())


async def get_claim_nonce(tx: Transaction) -> str:
    """Return the random value from which the ownership link is derived, creating it on first use."""
    sql = "INSERT INTO state VALUES (:key, to_jsonb(CAST(:nonce AS text))) ON CONFLICT DO NOTHING"
    await tx.execute(sql, key=_NONCE_KEY, nonce=secrets.token_hex())
    return str(await read_state(tx, _NONCE_KEY))


async def store_first_owner(tx: Transaction, user_id: int) -> bool:
    """Make `user_id` the owner and invalidate the link. Return False if there already is an owner."""
    await tx.execute("DELETE FROM state WHERE key = :key", key=_NONCE_KEY)
    sql = "INSERT INTO state VALUES (:key, jsonb_build_array(CAST(:person AS bigint))) ON CONFLICT DO NOTHING"
    return bool(await tx.execute(sql, key=_OWNERS_KEY, person=user_id))
