"""Hourly quotas, and daily request and token usage. Days are UTC days."""

from dataclasses import dataclass

from backscroll.core.models.records import ChatKey
from backscroll.storage.db.database import Transaction

_TODAY_SQL = "CAST(now() AT TIME ZONE 'UTC' AS date)"


@dataclass(frozen=True, slots=True)
class UsageTotals:
    """The requests made and the tokens used in a period."""

    requests: int
    tokens: int


async def increment_quota(tx: Transaction, kind: str, holder_id: int) -> int:
    """Count one use of the holder's `kind` quota, and return the count in its current one-hour window.

    A window starts at the first use after the previous one has ended.
    """
    sql = """
        INSERT INTO allowances AS old VALUES (:kind, :holder, now(), 1)
        ON CONFLICT (kind, holder) DO UPDATE SET
            used = CASE WHEN old.since > now() - interval '1 hour' THEN old.used + 1 ELSE 1 END,
            since = CASE WHEN old.since > now() - interval '1 hour' THEN old.since ELSE now() END
        RETURNING used
    """
    return int(await tx.fetch_value(sql, kind=kind, holder=holder_id))


async def prune_quotas(tx: Transaction) -> None:
    """Delete the quota counters whose window has ended."""
    await tx.execute("DELETE FROM allowances WHERE since < now() - interval '1 hour'")


async def record_usage(tx: Transaction, chat_key: ChatKey, tokens: int, *, requests: int = 1) -> None:
    """Add `tokens` and `requests` to the chat's usage for today."""
    sql = f"""
        INSERT INTO spending AS old VALUES (:chat, {_TODAY_SQL}, :requests, :tokens)
        ON CONFLICT (chat, day) DO UPDATE SET requests = old.requests + :requests, tokens = old.tokens + excluded.tokens
    """
    await tx.execute(sql, chat=chat_key, tokens=tokens, requests=requests)


async def get_tokens_used_today(tx: Transaction) -> int:
    """Return the number of tokens used today in all chats."""
    return int(await tx.fetch_value(f"SELECT coalesce(sum(tokens), 0) FROM spending WHERE day = {_TODAY_SQL}"))


async def get_chat_usage(tx: Transaction, chat_key: ChatKey, days: int) -> UsageTotals:
    """Return the chat's total usage in the last `days` days, including today."""
    sql = f"""
        SELECT coalesce(sum(requests), 0), coalesce(sum(tokens), 0) FROM spending
        WHERE chat = :chat AND day > {_TODAY_SQL} - CAST(:days AS integer)
    """
    (row,) = await tx.fetch_rows(sql, chat=chat_key, days=days)
    return UsageTotals(*map(int, row))
