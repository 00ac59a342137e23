"""Bearer tokens for the HTTP API. Only their hashes are stored."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

from backscroll.core.models.records import Audience, ChatKey
from backscroll.storage.db.database import Transaction
from backscroll.storage.privacy.erasure_log import ErasureKind, log_erasure


@dataclass(frozen=True, slots=True)
class ApiTokenInfo:
    """A token's name and creation time, and the titles of the chats that it can read."""

    name: str
    created_at: datetime
    chat_titles: list[str]


async def store_token(tx: Transaction, name: str, token: str, chat_keys: Collection[ChatKey]) -> bool:
    """Store the hash of `token` with access to `chat_keys`. Return False if `name` is already in use."""
    await tx.execute("LOCK api_tokens IN SHARE ROW EXCLUSIVE MODE")
    sql = """
        INSERT INTO api_tokens (chat, name, digest) SELECT unnest(CAST(:chats AS integer[])), :name, :digest
        WHERE NOT EXISTS (SELECT FROM api_tokens WHERE name = :name)
    """
    return bool(await tx.execute(sql, chats=list(set(chat_keys)), name=name, digest=_hash_token(token)))


async def get_token_audience(tx: Transaction, token: str) -> Audience | None:
    """Return the audience of the chats that `token` can read, or None for an unknown token."""
    chat_keys = await tx.fetch_column("SELECT chat FROM api_tokens WHERE digest = :digest", digest=_hash_token(token))
    return Audience.from_chats(*chat_keys) if chat_keys else None


async def list_tokens(tx: Transaction) -> list[ApiTokenInfo]:
    """Return all tokens' metadata, ordered by name."""
    sql = """
        SELECT name, min(created_at) AS created_at, array_agg(title ORDER BY key) AS chat_titles
        FROM api_tokens JOIN chats ON key = chat GROUP BY name ORDER BY name
    """
    return await tx.fetch_objects(ApiTokenInfo, sql)


async def delete_token(tx: Transaction, name: str) -> bool:
    """Revoke the token `name`, and return whether it existed."""
    await log_erasure(tx, ErasureKind.TOKEN, name=name)
    return bool(await tx.execute("DELETE FROM api_tokens WHERE name = :name", name=name))


def _hash_token(token: str) -> bytes:
    """Return the SHA-256 hash of `token`."""
    return sha256(token.encode(errors="replace")).digest()
