"""Logs the erasures that leave no tombstone, so that a restore can apply them again.

An entry holds a digest of ids that are the same in every copy of the database, and none of the erased text.
Call the `log_*` functions before the rows are deleted, in the same transaction.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from backscroll.core.models.facts import FactOwner
from backscroll.core.models.records import ChatKey
from backscroll.storage.db.database import Transaction


class ErasureKind(StrEnum):
    """The type of an erased object. The values are stored in `erasure_log`."""

    CHAT = "chat"
    SENDER = "sender"
    DOCUMENT = "document"
    LINK_READING = "link-reading"
    FACT = "fact"
    TOKEN = "token"


class ErasureLogEntry(NamedTuple):
    """A row of `erasure_log`."""

    kind: str
    digest: bytes
    erased_at: datetime


_CHAT_ID_SQL = "int8send(telegram_id)"
_TARGET_SQL_BY_KIND = {
    ErasureKind.CHAT: f"SELECT chat, sha256({_CHAT_ID_SQL}) AS digest FROM chat_aliases",
    ErasureKind.SENDER: f"""
        SELECT chat, id, sha256({_CHAT_ID_SQL} || int8send(id)) AS digest
        FROM people JOIN chat_aliases USING (chat)
    """,
    ErasureKind.DOCUMENT: f"""
        SELECT chat, id, sha256({_CHAT_ID_SQL} || convert_to(name, 'UTF8')) AS digest
        FROM documents JOIN chat_aliases USING (chat)
    """,
    ErasureKind.LINK_READING: f"""
        SELECT chat, sha256({_CHAT_ID_SQL}) AS digest
        FROM link_reading JOIN chat_aliases USING (chat)
    """,
    # The facts of a conversation expire within the hour anyway.
    ErasureKind.FACT: """
        SELECT person, chat, id, sha256(int8send(id) || timestamptz_send(created_at)) AS digest FROM facts
        WHERE NOT is_conversation
    """,
    ErasureKind.TOKEN: "SELECT name, digest FROM api_tokens",
}
"""For each kind, a query for the rows that can be erased, each with the digest that identifies it."""


async def log_erasure(tx: Transaction, kind: ErasureKind, **columns: int | str) -> None:
    """Log the rows of `kind` that have these values in `columns`."""
    await _insert_matching(tx, kind, " AND ".join(f"{name} = :{name}" for name in columns), **columns)


async def log_chat_erasure(tx: Transaction, chat_key: ChatKey) -> None:
    """Log that the chat is erased on request, as opposed to merged into another chat or dropped as empty."""
    await log_erasure(tx, ErasureKind.CHAT, chat=chat_key)


async def log_fact_erasure(tx: Transaction, owner: FactOwner, ids: Collection[int] | None) -> None:
    """Log the facts of `owner` with these `ids`, or all of them if `ids` is None."""
    if not owner.is_conversation:
        condition = "person = :person AND chat = :chat AND (:match_all OR id = ANY(:ids))"
        parameters = {"person": owner.person, "chat": owner.chat, "match_all": ids is None, "ids": list(ids or ())}
        await _insert_matching(tx, ErasureKind.FACT, condition, **parameters)


async def read_erasure_log(tx: Transaction) -> set[ErasureLogEntry]:
    """Return all entries of the erasure log."""
    return set(await tx.fetch_objects(ErasureLogEntry, "SELECT kind, digest, erased_at FROM erasure_log"))


async def append_log_entries(tx: Transaction, entries: Collection[ErasureLogEntry]) -> None:
    """Store `entries`, none of which may be in the log already."""
    await tx.copy_records("erasure_log", ErasureLogEntry._fields, entries)


async def find_erasure_targets(
    tx: Transaction, kind: ErasureKind, entries: Collection[ErasureLogEntry]
) -> Sequence[Any]:
    """Return the stored rows of `kind` that `entries` identify. A chat with several aliases repeats its rows."""
    digests = [entry.digest for entry in entries if entry.kind == kind]
    sql = f"SELECT * FROM ({_TARGET_SQL_BY_KIND[kind]}) target WHERE digest = ANY(:digests)"
    return await tx.fetch_rows(sql, digests=digests)


async def _insert_matching(tx: Transaction, kind: ErasureKind, condition: str, **parameters: object) -> None:
    """Log the rows of `kind` that meet the SQL `condition`."""
    sql = f"""
        INSERT INTO erasure_log SELECT :kind, digest, now() FROM ({_TARGET_SQL_BY_KIND[kind]}) target WHERE {condition}
        ON CONFLICT DO NOTHING
    """
    await tx.execute(sql, kind=kind, **parameters)
