"""Stores the messages and events of a served group."""

from collections.abc import Sequence
from dataclasses import replace

from backscroll.bot.telegram.models import TelegramMessage, TelegramUpdate
from backscroll.bot.updates.classification import get_message_role, is_reply_to_bot
from backscroll.bot.updates.parsing import get_message_body, to_message_id, to_stored_message
from backscroll.core.models.records import Chat, Message, MessageRole
from backscroll.ingestion.documents.attachments import enqueue_posted_file
from backscroll.ingestion.documents.formats import is_supported_file
from backscroll.ingestion.message_roles import BotIdentity
from backscroll.ingestion.pipeline import ingest_messages
from backscroll.maintenance.privacy.visibility import ban_user
from backscroll.storage.chats.activity import add_reactions
from backscroll.storage.chats.admins import grant_admin, revoke_admin
from backscroll.storage.chats.chats import upsert_topic
from backscroll.storage.chats.groups import Group, record_seen_user, update_chat, update_group
from backscroll.storage.chats.messages import get_messages, pin_messages
from backscroll.storage.db.database import Transaction
from backscroll.storage.exchanges import find_exchange_by_reply


async def record_updates(tx: Transaction, group: Group, updates: Sequence[TelegramUpdate], bot: BotIdentity) -> None:
    """Store and index the messages in `updates`, with their files, topics, pins, reactions and member changes."""
    chat, messages = group.chat, [update.effective_message for update in updates if update.effective_message]
    await _update_chat_metadata(tx, chat, messages)
    await _update_topic_names(tx, chat, messages)
    converted = [
        await _convert_message(tx, message, bot) for message in messages if await _should_store(tx, group, message)
    ]
    if storable_messages := list(filter(None, converted)):
        await ingest_messages(tx, chat, storable_messages)
    if linked_channels := {
        message.sender_chat.id for message in messages if message.is_automatic_forward and message.sender_chat
    }:
        await grant_admin(tx, chat.key, linked_channels)
    for message in messages:
        if (file := message.document) and file.file_name and is_supported_file(file.file_name, file.file_size):
            message_id = to_message_id(message.chat, message.message_id)
            await enqueue_posted_file(tx, chat.key, message_id, file.file_name, file.file_id)
    if group.is_blocked_by_privacy_mode and any(_proves_privacy_mode_off(message, bot) for message in messages):
        await update_group(tx, chat.key, reads_all=True)
    for update in updates:
        await _record_event(tx, chat, update)


async def _should_store(tx: Transaction, group: Group, message: TelegramMessage) -> bool:
    """Return whether the group's topic and retention rules allow storing the message.

    An edit of a stored message always is stored, or re-enabling its topic would restore the old text.
    """
    if group.should_store_message(message.topic, message.date):
        return True
    return bool(
        message.edit_date and await get_messages(tx, group.chat.key, [to_message_id(message.chat, message.message_id)])
    )


async def _convert_message(tx: Transaction, telegram_message: TelegramMessage, bot: BotIdentity) -> Message | None:
    """Return the Message to store, or None. A reply to the bot's answer is linked to the original question."""
    message = to_stored_message(telegram_message, get_message_role(telegram_message, bot))
    if message and telegram_message.parent and is_reply_to_bot(telegram_message, bot):
        # "That changed in v5" is found through the question that the bot was answering.
        answered = await find_exchange_by_reply(tx, telegram_message.chat.id, telegram_message.parent.message_id)
        return replace(message, reply_to=answered[1].asked_in) if answered else message
    return message


async def _update_chat_metadata(tx: Transaction, chat: Chat, messages: Sequence[TelegramMessage]) -> None:
    """Store the chat's latest title and username, if they changed."""
    if telegram_chats := [
        message.chat for message in messages if message.chat.id == chat.telegram_id and message.chat.title
    ]:
        updated = replace(chat, title=telegram_chats[-1].title, username=telegram_chats[-1].username)
        if updated != chat:
            await update_chat(tx, updated)


async def _update_topic_names(tx: Transaction, chat: Chat, messages: Sequence[TelegramMessage]) -> None:
    """Store the names of the forum topics that the messages create, rename or belong to."""
    # Messages carry their topic's original name, which covers topics created before the bot joined.
    original_names = {
        message.topic: message.reply_to_message.forum_topic_created for message in messages if message.reply_to_message
    }
    for topic, original in original_names.items():
        if topic and original and original.name:
            await upsert_topic(tx, chat.key, topic, original.name, rename=False)
    for message in messages:
        if (
            message.topic
            and (topic_event := message.forum_topic_created or message.forum_topic_edited)
            and topic_event.name
        ):
            await upsert_topic(tx, chat.key, message.topic, topic_event.name)


def _proves_privacy_mode_off(message: TelegramMessage, bot: BotIdentity) -> bool:
    """Return whether privacy mode would have blocked this message from reaching the bot."""
    body = get_message_body(message)
    return (
        bool(body)
        and not body.startswith("/")
        and not message.parent
        and get_message_role(message, bot) == MessageRole.MEMBER
    )


async def _record_event(tx: Transaction, chat: Chat, update: TelegramUpdate) -> None:
    """Store the pin, reaction change, admin change, ban or join in `update`, if any."""
    if (message := update.effective_message) and message.pinned_message:
        await pin_messages(tx, chat.key, [to_message_id(message.chat, message.pinned_message.message_id)])
    elif reaction := update.message_reaction:
        reaction_delta = len(reaction.new_reaction) - len(reaction.old_reaction)
        await add_reactions(tx, chat.key, to_message_id(reaction.chat, reaction.message_id), reaction_delta)
    elif change := update.chat_member:
        member = change.new_chat_member
        await (grant_admin if member.is_admin else revoke_admin)(tx, chat.key, [member.user.id])
        if member.status == "kicked":
            await ban_user(tx, chat.key, member.user.id, change.date, member.user.name)
        elif member.is_present:
            await record_seen_user(tx, chat.key, member.user.id)
