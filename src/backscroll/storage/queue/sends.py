"""Sliding-window rate limits on sending to Telegram, shared by all processes.

They use the database's clock, and store no message text.
"""

from typing import NamedTuple

from backscroll.storage.db.database import Transaction

_RATE_LIMIT_LOCK = 0x73656E64


class RateLimit(NamedTuple):
    """At most `max_messages` in any `window_seconds`."""

    max_messages: int
    window_seconds: float


class SendDelays(NamedTuple):
    """The seconds to wait before sending, by the limit that requires it."""

    global_delay: float
    chat_delay: float
    flood_delay: float
    """Required by Telegram's `retry_after` for this chat."""


async def try_acquire_send_slot(
    tx: Transaction,
    telegram_chat_id: int,
    receiver_id: int | None,
    *,
    global_limit: RateLimit,
    chat_limit: RateLimit,
    group_limit: RateLimit,
) -> SendDelays:
    """Return the delays required before a send to the chat. If all are zero, record the send."""
    await tx.execute("SELECT pg_advisory_xact_lock(:lock)", lock=_RATE_LIMIT_LOCK)
    max_window = max(rate.window_seconds for rate in (global_limit, chat_limit, group_limit))
    sql = f"""
        WITH slots AS (
            SELECT {_build_next_slot_sql(global_limit, "true")} AS global_slot,
                greatest(
                    {_build_next_slot_sql(chat_limit, "room = :room AND receiver = :receiver")},
                    {_build_next_slot_sql(group_limit, "room = :room AND room < 0 AND receiver = 0 AND :receiver = 0")}
                ) AS chat_slot,
                (SELECT until FROM flood_waits WHERE room = :room) AS flood_slot, clock_timestamp() AS now
        ), inserted AS (
            INSERT INTO sends SELECT :room, :receiver, now FROM slots
            WHERE greatest(global_slot, chat_slot, flood_slot, now) = now
        ), expired AS (DELETE FROM sends WHERE sent_at < now() - interval '{max_window} seconds')
        SELECT greatest(global_slot, now) - now AS global_delay, greatest(chat_slot, now) - now AS chat_delay,
            greatest(flood_slot, now) - now AS flood_delay
        FROM slots
    """
    row = await tx.fetch_row(sql, room=telegram_chat_id, receiver=receiver_id or 0)
    return SendDelays(**{name: delay.total_seconds() for name, delay in row._asdict().items()})


async def record_flood_wait(tx: Transaction, telegram_chat_id: int, seconds: float) -> None:
    """Block sends to the chat for `seconds`, as Telegram requested, unless they are already blocked for longer."""
    sql = """
        INSERT INTO flood_waits AS old VALUES (:room, now() + make_interval(secs => :seconds))
        ON CONFLICT (room) DO UPDATE SET until = greatest(old.until, excluded.until)
    """
    await tx.execute(sql, room=telegram_chat_id, seconds=seconds)


async def prune_sends(tx: Transaction) -> None:
    """Delete send records older than five minutes, and expired flood waits."""
    await tx.execute("DELETE FROM sends WHERE sent_at < now() - interval '5 minutes'")
    await tx.execute("DELETE FROM flood_waits WHERE until < now()")


def _build_next_slot_sql(rate: RateLimit, condition: str) -> str:
    """Return SQL for the time at which `rate` allows another send among those that match `condition`."""
    return f"""(
        SELECT sent_at + interval '{rate.window_seconds} seconds' FROM sends WHERE {condition}
        ORDER BY sent_at DESC OFFSET {rate.max_messages - 1} LIMIT 1
    )"""
