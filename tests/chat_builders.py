"""Builders for messages, chats and exports."""

import json
from datetime import UTC, datetime, timedelta

from backscroll.core.models.records import ChatKind, Message, to_bot_api_channel_id
from backscroll.ingestion.pipeline import ingest_messages
from backscroll.storage.chats.chats import register_chat

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
SENDERS = {name: 100 + number for number, name in enumerate(["Ana", "Ben", "Chen", "Dmitri", "Eva", "Елисей Котов"])}


def make_message(id, sender, text, minute=None, **fields):
    """Return a Message sent `minute` minutes after START; `minute` defaults to `id`."""
    sent_at = START + timedelta(minutes=id if minute is None else minute)
    return Message(id, sent_at, SENDERS[sender], sender, text, **fields)


async def create_chat(database, messages, bare_id=1, kind=ChatKind.SUPERGROUP, title="Gardeners"):
    """Register a chat, ingest `messages` into it and return the chat."""
    async with database.transaction() as tx:
        chat = await register_chat(
            tx, to_bot_api_channel_id(bare_id) if kind == ChatKind.SUPERGROUP else -bare_id, title, kind
        )
        await ingest_messages(tx, chat, messages)
    return chat


def make_export_record(id, sender, text, minute=None, **fields):
    """Return a JSON export message sent `minute` minutes after START; `minute` defaults to `id`."""
    sent_at = START + timedelta(minutes=id if minute is None else minute)
    return {
        "id": id,
        "type": "message",
        "date": sent_at.isoformat()[:19],
        "date_unixtime": str(int(sent_at.timestamp())),
        "from": sender,
        "from_id": f"user{SENDERS[sender]}",
        "text": text,
        **fields,
    }


def make_export(records, name="Gardeners", type="private_supergroup", id=1):
    """Return the content of a single-chat JSON export that contains `records`."""
    return {"name": name, "type": type, "id": id, "messages": records}


def write_export(path, content):
    """Write `content` to `path` as JSON and return `path`."""
    path.write_text(json.dumps(content, ensure_ascii=False, indent=1), encoding="utf-8")
    return path


async def fetch_rows(database, sql, **parameters):
    """Run `sql` in its own transaction and return the rows as tuples."""
    async with database.transaction() as tx:
        return [tuple(row) for row in await tx.fetch_rows(sql, **parameters)]
