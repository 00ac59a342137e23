"""Parses commands, and decides which task, if any, an update requires."""

import re
from enum import StrEnum

from backscroll.answering.intents import classify_intent
from backscroll.bot.telegram.models import TelegramMessage, TelegramUpdate
from backscroll.bot.updates.parsing import extract_message_text, get_message_body, get_sender
from backscroll.core.commands import CommandName
from backscroll.core.models.answers import Intent
from backscroll.core.models.records import ChatKind, MessageRole
from backscroll.core.text.dialogue_acts import is_likely_question, is_small_talk
from backscroll.core.text.tokenization import tokenize_text
from backscroll.ingestion.message_roles import BotIdentity, classify_role
from backscroll.storage.chats.groups import Group

_COMMAND = re.compile(r"/(\w+)(?:@(\w+))?(?:\s+|$)", re.ASCII)
_MIN_AUTO_ANSWER_WORDS = 4
_MEMORY_INTENTS = (Intent.REMEMBER, Intent.FORGET, Intent.TELLING)
_REPLY_FACT_THRESHOLD = 0.8


class TaskType(StrEnum):
    """The type of an inbox task. The values are stored in the inbox."""

    CONVERSATION = "converse"
    """A question, or a command that changes the context of the next one. Run in order for each user."""
    COMMAND = "command"
    CALLBACK_QUERY = "press"
    AUTO_ANSWER = "auto-answer"
    UPLOAD = "upload"
    APPROVED_UPLOAD = "agreed-upload"
    ANNOUNCE = "announce"
    DIGEST = "digest"


def parse_command(message: TelegramMessage, bot: BotIdentity) -> tuple[CommandName | None, str]:
    """Return (command, arguments), with mentions of the bot removed. The command is None unless it is this bot's."""
    body = get_message_body(message)
    match = _COMMAND.match(body)
    if match and match[1].lower() in list(CommandName) and (not match[2] or bot.has_username(match[2])):
        command, body = CommandName(match[1].lower()), body[match.end() :]
    else:
        command = None
    return command, re.sub(rf"(?<![\w/])@{bot.username}\b[,:]?", "", body, flags=re.IGNORECASE).strip()


def get_message_role(message: TelegramMessage, bot: BotIdentity) -> MessageRole:
    """Return the role that an import would assign to `message`, refined by commands and replies to the bot."""
    command, text = parse_command(message, bot)
    role = classify_role(extract_message_text(message), message.user.id if message.user else None, bot)
    if command and role == MessageRole.MEMBER:
        return MessageRole.UNINDEXED
    if role == MessageRole.MEMBER and is_reply_to_bot(message, bot) and is_likely_question(text):
        return MessageRole.QUESTION_TO_BOT
    return role


def is_reply_to_bot(message: TelegramMessage, bot: BotIdentity) -> bool:
    """Return whether `message` replies to one of the bot's messages."""
    return bool(message.parent and message.parent.user and message.parent.user.id == bot.id)


def select_task_type(update: TelegramUpdate, group: Group | None, bot: BotIdentity) -> TaskType | None:
    """Return the type of task that `update` requires, or None if it only needs storing."""
    if update.callback_query:
        return TaskType.CALLBACK_QUERY
    message = update.message
    if not message or (message.sender_user and message.sender_user.is_bot):
        return None
    if message.chat.is_private:
        return _select_private_message_task(message, bot)
    # A forwarded message is not addressed to this bot.
    if not group or group.chat.kind == ChatKind.CHANNEL or message.forward_origin or message.is_automatic_forward:
        return None
    return _select_command_task(message, bot) or _select_group_message_task(message, group, bot)


def get_ordering_key(update: TelegramUpdate, task: TaskType) -> int | None:
    """Return the key that serializes the task: the sender's id for a conversation task, else None."""
    return (get_sender(update.message)[0] or 0) if task == TaskType.CONVERSATION and update.message else None


def _select_command_task(message: TelegramMessage, bot: BotIdentity) -> TaskType | None:
    """Return the task type for the command in `message`, or None if it has none."""
    command, _ = parse_command(message, bot)
    if command in (CommandName.ASK, CommandName.RESET, CommandName.REMEMBER, CommandName.MEMORY):
        return TaskType.CONVERSATION
    return TaskType.COMMAND if command else None


def _select_private_message_task(message: TelegramMessage, bot: BotIdentity) -> TaskType | None:
    """Return the task type for a private message: an upload, a command, a conversation, or None if it has no text."""
    if message.document:
        return TaskType.COMMAND if parse_command(message, bot)[0] == CommandName.LEARN else TaskType.UPLOAD
    return _select_command_task(message, bot) or (TaskType.CONVERSATION if get_message_body(message) else None)


def _select_group_message_task(message: TelegramMessage, group: Group, bot: BotIdentity) -> TaskType | None:
    """Return the task type for a group message without a command: a conversation, an auto-answer or None."""
    role, (_, text) = get_message_role(message, bot), parse_command(message, bot)
    if role == MessageRole.QUESTION_TO_BOT:
        other_bot_command = _COMMAND.match(get_message_body(message))
        return None if other_bot_command or (text and is_small_talk(text)) else TaskType.CONVERSATION
    if (
        role == MessageRole.MEMBER
        and is_reply_to_bot(message, bot)
        and classify_intent(text, _REPLY_FACT_THRESHOLD).intent in _MEMORY_INTENTS
    ):
        return TaskType.CONVERSATION
    is_top_level = role == MessageRole.MEMBER and not message.parent and not message.is_ephemeral
    is_auto_answer_enabled = group.auto_answer and group.is_served and message.topic not in group.unanswered_topics
    return TaskType.AUTO_ANSWER if is_auto_answer_enabled and is_top_level and is_standalone_question(text) else None


def is_standalone_question(text: str) -> bool:
    """Return whether `text` is a question long enough to need no context, unlike "really?"."""
    return is_likely_question(text) and len(tokenize_text(text)) >= _MIN_AUTO_ANSWER_WORDS
