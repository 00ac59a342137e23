"""Converts a TelegramMessage into the stored Message."""

from collections.abc import Iterable

from backscroll.bot.telegram.models import TelegramChat, TelegramEntity, TelegramMessage
from backscroll.core.models.records import (
    BOT_NUMBERING,
    SHARED_NUMBERING,
    ChatKind,
    Message,
    MessageId,
    MessageRole,
    make_message_id,
)
from backscroll.core.text.message_text import (
    build_message_text,
    extract_rich_message_text,
    find_message_spoilers,
    iterate_rich_segments,
)
from backscroll.core.text.spans import Span, clip_spans, split_by_spans
from backscroll.core.text.spoilers import Segment, Spoilers, remove_spoilers, transfer_spoilers


def to_message_id(telegram_chat: TelegramChat, telegram_message_id: int) -> MessageId:
    """Return the stored MessageId for a message id that the Bot API reported in `telegram_chat`."""
    return make_message_id(telegram_message_id, get_live_numbering(telegram_chat.kind))


def get_live_numbering(kind: ChatKind | None) -> int:
    """Return the numbering of Bot API message ids in chats of `kind`. In basic groups it is specific to the bot."""
    return BOT_NUMBERING if kind == ChatKind.BASIC_GROUP else SHARED_NUMBERING


def get_message_body(message: TelegramMessage) -> str:
    """Return the text, caption or rich text that the sender typed."""
    return message.text or message.caption or extract_rich_message_text(message.rich_message)


def extract_message_text(message: TelegramMessage) -> str:
    """Return the indexable text of `message`: its body, hidden links, poll or checklist, and file name."""
    poll_lines = []
    if message.poll:
        poll_lines = [message.poll.question, *(option.text for option in message.poll.options)]
    elif message.checklist:
        poll_lines = [message.checklist.title, *(task.text for task in message.checklist.tasks)]
    file = message.document or message.audio or message.video
    return build_message_text(
        get_message_body(message),
        hidden_links=[entity.url for entity in message.entities + message.caption_entities if entity.url],
        poll=poll_lines,
        file_name=file.file_name if file else None,
    )


def remove_message_spoilers(message: TelegramMessage, quoted_text: str) -> str:
    """Return `quoted_text`, which was taken from `message`, with a placeholder for each of its spoilers."""
    text = extract_message_text(message)
    return remove_spoilers(quoted_text, transfer_spoilers(text, _find_spoilers(message, text), quoted_text))


def _find_spoilers(message: TelegramMessage, text: str) -> Spoilers:
    """Return the spoilers of `message` as offsets into its stored `text`."""
    entities = message.entities + message.caption_entities
    spans = _get_spoiler_spans(entities)
    links = [
        entity.url
        for entity in entities
        if entity.url and clip_spans(spans, entity.offset, entity.offset + entity.length)
    ]
    segments = [
        *_split_by_entities(message.text or message.caption, entities),
        *iterate_rich_segments(message.rich_message),
    ]
    if checklist := message.checklist:
        segments += _split_by_entities(checklist.title, checklist.title_entities)
        segments += [part for task in checklist.tasks for part in _split_by_entities(task.text, task.text_entities)]
    return find_message_spoilers(text, segments, links)


def _get_spoiler_spans(entities: Iterable[TelegramEntity]) -> list[Span]:
    """Return the ranges of the spoilers among `entities`, in UTF-16 code units."""
    return [(entity.offset, entity.offset + entity.length) for entity in entities if entity.type == "spoiler"]


def _split_by_entities(text: str, entities: Iterable[TelegramEntity]) -> list[Segment]:
    """Return `text` split at the boundaries of the spoilers among its `entities`."""
    # A NUL, which `text` never holds, pads each character that takes two code units.
    padded = "".join(character if character <= "\uffff" else f"{character}\0" for character in text)
    segments = split_by_spans(padded, _get_spoiler_spans(entities))
    return [(segment.replace("\0", ""), is_hidden) for segment, is_hidden in segments]


def to_stored_message(message: TelegramMessage, role: MessageRole = MessageRole.MEMBER) -> Message | None:
    """Convert `message` to a stored Message. Return None for service messages and ephemeral ones."""
    text = extract_message_text(message)
    if message.is_ephemeral or not message.message_id or not (text or _has_media(message)):
        return None
    sender_id, sender_name, sender_handle = get_sender(message)
    forward_origin = message.forward_origin if not message.is_automatic_forward else None
    return Message(
        id=to_message_id(message.chat, message.message_id),
        sent_at=message.date,
        sender_id=sender_id,
        sender_name=sender_name,
        sender_handle=sender_handle,
        text=text,
        reply_to=_get_reply_target(message),
        topic=message.topic,
        edited_at=message.edit_date,
        forwarded_from=forward_origin.name if forward_origin else None,
        forwarded_from_id=forward_origin.sender_user.id if forward_origin and forward_origin.sender_user else None,
        role=role,
        live=True,
        spoilers=_find_spoilers(message, text),
    )


def get_sender(message: TelegramMessage) -> tuple[int | None, str, str | None]:
    """Return the sender's (id, name, username). The id is None for a signed anonymous admin or an unknown sender."""
    if message.is_from_anonymous_admin and message.author_signature and message.chat.kind != ChatKind.CHANNEL:
        # Only author_signature distinguishes anonymous admins.
        return None, message.author_signature, None
    if message.sender_chat:
        return message.sender_chat.id, message.sender_chat.title, message.sender_chat.username
    if message.user:
        return message.user.id, message.user.name, message.user.username
    return None, "", None


def _has_media(message: TelegramMessage) -> bool:
    """Return whether `message` has a file, photo, sticker, location or contact."""
    files = (
        message.document,
        message.audio,
        message.video,
        message.animation,
        message.photo,
        message.voice,
        message.video_note,
    )
    return any((*files, message.sticker, message.location, message.contact))


def _get_reply_target(message: TelegramMessage) -> MessageId | None:
    """Return the id of the message in the same chat that `message` replies to, or None."""
    if message.parent and message.parent.message_id:
        return to_message_id(message.chat, message.parent.message_id)
    external_reply = message.external_reply
    if (
        external_reply
        and external_reply.message_id
        and external_reply.chat
        and external_reply.chat.id == message.chat.id
    ):
        return to_message_id(message.chat, external_reply.message_id)
    return None
