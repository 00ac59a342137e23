"""Extracts the text that a user wrote, excluding what they forwarded, quoted or formatted as code."""

from backscroll.bot.telegram.models import TelegramMessage
from backscroll.bot.updates.classification import parse_command
from backscroll.ingestion.message_roles import BotIdentity

_QUOTE_AND_CODE_ENTITIES = ("pre", "code", "blockquote", "expandable_blockquote")
_BACKTICK = "`".encode("utf-16-le")


def is_authored_by_sender(message: TelegramMessage) -> bool:
    """Return whether `message` was neither forwarded nor sent through an inline bot."""
    return not (message.forward_origin or message.via_bot)


def extract_authored_text(message: TelegramMessage, bot: BotIdentity) -> str:
    """Return the sender's own text, without the command and with each quote or code span replaced by two backticks.

    Return "" for forwarded, ephemeral and chat-sent messages. Entity offsets are in UTF-16 code units.
    """
    # An ephemeral message must not reach the group through the facts of its conversation.
    if not is_authored_by_sender(message) or not message.sender_user or message.is_ephemeral:
        return ""
    utf16_bytes, output, byte_offset = (message.text or message.caption).encode("utf-16-le"), b"", 0
    for entity in sorted(message.entities + message.caption_entities, key=lambda entity: entity.offset):
        if entity.type in _QUOTE_AND_CODE_ENTITIES:
            output += utf16_bytes[byte_offset : 2 * entity.offset] + 2 * _BACKTICK
            byte_offset = max(byte_offset, 2 * (entity.offset + entity.length))
    text = (output + utf16_bytes[byte_offset:]).decode("utf-16-le", errors="replace")
    return parse_command(message.model_copy(update={"text": text, "caption": "", "rich_message": None}), bot)[1]
