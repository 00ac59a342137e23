"""Erases a user's data in all chats. Idempotent: repeating it after a crash completes the erasure."""

import json
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from typing import Any

from backscroll.core.models.answers import Answer
from backscroll.core.models.facts import FactOwner
from backscroll.core.models.records import ChatKey, MessageId
from backscroll.core.models.senders import derive_sender_id
from backscroll.ingestion.message_roles import load_bot_identity
from backscroll.maintenance.privacy.erasure import add_user_tombstones, erase_messages
from backscroll.maintenance.privacy.user_names import UserNamesByChat
from backscroll.storage import facts
from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.chats.imports import add_message_tombstones
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.exchanges import AskedQuestion
from backscroll.storage.index.subjects import delete_subjects
from backscroll.storage.privacy import removal, user_data
from backscroll.storage.privacy.removal import MessageSelection
from backscroll.storage.queue import inbox
from backscroll.storage.queue.inbox import InboxStage

_ENVELOPE_FIELDS = (
    *("message_id", "date", "chat", "message_thread_id", "is_topic_message"),
    *("ephemeral_message_id", "receiver_user"),
)


async def erase_user(
    database: Database,
    user_names: UserNamesByChat,
    *,
    confirmed_names: Collection[str] = (),
    preserved_entry_id: int | None = None,
) -> None:
    """Erase the user's messages, facts, notes, exchanges and inbox entries, and add tombstones.

    Also erases name-only messages under `confirmed_names`, which the operator confirms are the user's.
    `preserved_entry_id` is the inbox task that requested the erasure, which must remain until it completes.
    """
    user_id = user_names.user_id
    # Commit the erasure record first: ingestion then rejects the user's messages, so the steps below miss none.
    async with database.transaction() as tx:
        await facts.lock_user(tx, user_id)
        erased_at = await user_data.record_user_erasure(tx, user_id, confirmed_names)
        await _redact_inbox(tx, user_id, erased_at, preserved_entry_id)
        chat_keys = await user_data.list_chat_keys(tx)
    for chat_key in chat_keys:
        async with database.transaction() as tx:
            # Waits for a batch that was being stored before the erasure record.
            await lock_chat(tx, chat_key)
            is_affected = chat_key in user_names.names or await _find_authored_message_ids(
                tx, chat_key, user_id, confirmed_names
            )
        if is_affected:
            async with database.transaction() as tx:
                await _erase_user_in_chat(tx, user_names, chat_key, confirmed_names)
    async with database.transaction() as tx:
        await facts.lock_user(tx, user_id)
        for chat_key, note_ids in (await facts.find_notes_by_author(tx, user_id)).items():
            await lock_chat(tx, chat_key)
            await facts.delete_facts(tx, FactOwner.for_group(chat_key), note_ids)
        await user_data.delete_personal_rows(tx, user_id)


async def redact_exchange(
    tx: Transaction, question: AskedQuestion, answer: Answer, since: datetime
) -> tuple[AskedQuestion, Answer]:
    """Return `question` and `answer` as they may be stored, given the users erased since `since`.

    The question is anonymized if its asker was erased. The answer's text is dropped if any user was.
    """
    if question.asker:
        await facts.lock_user(tx, question.asker)
    erased_user_ids = await user_data.list_users_erased_since(tx, since)
    if question.asker in erased_user_ids:
        question = replace(question, asker=None, room=question.room if question.chat else 0, question="")
    return question, replace(answer, text=None) if erased_user_ids else answer


async def _find_authored_message_ids(
    tx: Transaction, chat_key: ChatKey, user_id: int, names: Collection[str]
) -> list[MessageId]:
    """Return the ids of the messages and forwards attributed to `user_id`, or only to one of `names`."""
    own_ids = await user_data.list_user_message_ids(tx, chat_key, user_id)
    return own_ids + await user_data.list_name_only_message_ids(tx, chat_key, {*map(derive_sender_id, names)})


async def _erase_user_in_chat(
    tx: Transaction, user_names: UserNamesByChat, chat_key: ChatKey, confirmed_names: Collection[str]
) -> None:
    """Add the user's tombstones to the chat, and erase their messages and whatever may contain their text."""
    user_id = user_names.user_id
    await user_data.lock_subjects(tx, chat_key)
    await add_user_tombstones(tx, chat_key, user_id, user_names.names.get(chat_key, ()))
    if message_ids := await _find_authored_message_ids(tx, chat_key, user_id, confirmed_names):
        # Forwards in older exports have no sender id for a sender tombstone to match.
        forwarded_ids = await user_data.list_forwarded_message_ids(tx, chat_key, user_id)
        await add_message_tombstones(tx, chat_key, forwarded_ids)
        answer_copy_ids = await _find_bot_answer_copies(tx, chat_key)
        await erase_messages(tx, MessageSelection(chat_key, ids=message_ids + answer_copy_ids))
        await delete_subjects(tx, chat_key)
    await removal.clear_generated_answers(tx, chat_key)


async def _find_bot_answer_copies(tx: Transaction, chat_key: ChatKey) -> list[MessageId]:
    """Return the ids of stored copies of the bot's answers, which may quote users.

    Members forward them, and an export may have been imported before the bot's identity was known.
    """
    bot = await load_bot_identity(tx)
    return await _find_authored_message_ids(tx, chat_key, bot.id, [bot.name] if bot.name else []) if bot.id else []


async def _redact_inbox(tx: Transaction, user_id: int, erased_at: datetime, preserved_entry_id: int | None) -> None:
    """Delete the user's updates received up to `erased_at`, and redact their messages embedded in other updates."""
    for entry in await user_data.find_updates_mentioning_user(tx, user_id):
        if entry.id == preserved_entry_id or entry.received_at > erased_at:
            continue
        update = json.loads(entry.raw)
        is_matching_dead_letter = entry.stage == InboxStage.DEAD_LETTER and str(user_id) in entry.raw
        if (
            entry.room == user_id
            or is_matching_dead_letter
            or any(_is_authored_by(event, user_id) for event in update.values())
        ):
            await inbox.delete_entries(tx, [entry.id])
        elif (redacted := {kind: _redact_event(event, user_id) for kind, event in update.items()}) != update:
            await user_data.rewrite_update(tx, entry.id, json.dumps(redacted))


def _is_authored_by(event: Any, user_id: int) -> bool:
    """Return whether the Telegram `event` was sent by, or forwarded from, the user."""
    match event:
        case {"new_chat_member": _}:
            return False
        case {"from": {"id": sender_id}} if sender_id == user_id:
            return True
        case {"forward_origin": {"sender_user": {"id": sender_id}}} | {"origin": {"sender_user": {"id": sender_id}}}:
            return bool(sender_id == user_id)
    return False


def _redact_event(event: Any, user_id: int) -> Any:
    """Return `event` with embedded messages of the user, or of a bot, reduced to their envelope fields."""
    if not isinstance(event, dict):
        return event
    redacted = dict(event)
    for name in ("reply_to_message", "pinned_message", "external_reply", "message"):
        match embedded := event.get(name, {}):
            case dict() if _is_authored_by(embedded, user_id):
                redacted[name] = {field: embedded[field] for field in _ENVELOPE_FIELDS if field in embedded}
            case {"from": {"is_bot": True}}:
                redacted[name] = {field: embedded[field] for field in (*_ENVELOPE_FIELDS, "from") if field in embedded}
            case _:
                continue
        redacted.pop("quote", None)
    return redacted
