"""Builds the export of all data stored about a user."""

import json
from dataclasses import asdict
from typing import Any

from backscroll.core.models.facts import Fact, FactOwner
from backscroll.core.models.records import OPERATOR, Chat, get_message_number
from backscroll.maintenance.privacy.user_names import UserNamesByChat
from backscroll.storage import facts
from backscroll.storage.chats.chats import list_chats
from backscroll.storage.db.database import Transaction
from backscroll.storage.privacy import user_data
from backscroll.storage.privacy.removal import has_tombstone


async def collect_user_data(tx: Transaction, user_names: UserNamesByChat) -> dict[str, Any]:
    """Return the user's preferences, facts, questions, votes, notes and messages as a dict."""
    user_id = user_names.user_id
    preferences = await facts.get_memory_preferences(tx, user_id)
    notes = await facts.find_notes_by_author(tx, user_id)
    groups = []
    for chat in await list_chats(tx, OPERATOR):
        if chat.key in user_names.names or chat.key in notes:
            groups.append(await _collect_group_data(tx, chat, user_id))
    conversations = [
        await facts.list_facts(tx, owner) for owner in await user_data.list_user_conversations(tx, user_id)
    ]
    return {
        "telegram_id": user_id,
        "extraction": preferences.extracts,
        "facts_used_in_groups": preferences.shares,
        "facts": [serialize_fact(fact) for fact in await facts.list_facts(tx, FactOwner.for_user(user_id))],
        "conversation_facts": [
            serialize_fact(fact) for conversation_facts in conversations for fact in conversation_facts
        ],
        "questions": await user_data.list_user_questions(tx, user_id),
        "votes": await user_data.list_user_votes(tx, user_id),
        "groups": groups,
    }


def serialize_user_data(user_data: dict[str, Any]) -> bytes:
    """Return `user_data` as UTF-8 JSON."""
    return json.dumps(user_data, ensure_ascii=False, indent=1, default=lambda timestamp: timestamp.isoformat()).encode()


def serialize_fact(fact: Fact) -> dict[str, Any]:
    """Return `fact` as a JSON-serializable dict."""
    return {
        "id": fact.id,
        "text": fact.text,
        "source": "manual" if fact.is_manual else "automatic",
        "confidence": fact.confidence,
        "created_at": fact.created_at.isoformat(),
        "renewed_at": fact.renewed_at.isoformat(),
        "expires_at": fact.expires_at.isoformat() if fact.expires_at else None,
        "triples": [asdict(triple) for triple in fact.triples],
        "superseded": [serialize_fact(old) for old in fact.superseded],
    }


async def _collect_group_data(tx: Transaction, chat: Chat, user_id: int) -> dict[str, Any]:
    """Return the user's opt-out status, notes and messages in `chat`."""
    notes = await facts.list_facts(tx, FactOwner.for_group(chat.key))
    return {
        "title": chat.title,
        "opted_out": await has_tombstone(tx, chat.key, user_id),
        "notes": [serialize_fact(note) for note in notes if note.author == user_id],
        "messages": [
            message
            | {"id": get_message_number(message["id"]), "link": chat.build_message_url(message["id"], message["topic"])}
            for message in await user_data.list_user_messages(tx, chat.key, user_id)
        ],
    }
