"""Splits formatted text into messages within Telegram's limits, and disables @mentions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from aiogram.types import MessageEntity
from aiogram.utils.formatting import Text, sizeof

MAX_TEXT_LENGTH = 4096
MAX_ENTITIES = 100
MAX_ENTITY_BYTES = 8000
_BYTES_PER_ENTITY = 20

_MENTION = re.compile(r"(?<![A-Za-z0-9_])@[A-Za-z0-9_]{2,}")
_QUOTE_ENTITY_TYPES = ("blockquote", "expandable_blockquote")


@dataclass(frozen=True, slots=True)
class MessagePart:
    """The text and formatting entities of one outgoing message."""

    text: str
    entities: list[MessageEntity]


def split_into_parts(content: Text) -> list[MessagePart]:
    """Render `content` and return it as non-blank parts that each fit one message, with mentions disabled."""
    return [part for part in _iter_parts(_disable_mentions(MessagePart(*content.render()))) if part.text.strip()]


def _disable_mentions(rendered: MessagePart) -> MessagePart:
    """Return `rendered` with each @username formatted as code, so that Telegram does not notify its owner.

    Code cannot be nested in a link or a style, so there the @ is replaced by its full-width form.
    """
    characters, code_entities = list(rendered.text), []
    for mention in _MENTION.finditer(rendered.text):
        start = sizeof(rendered.text[: mention.start()])
        end = start + len(mention[0])
        overlapping_types = {
            other.type for other in rendered.entities if other.offset < end and start < other.offset + other.length
        }
        if overlapping_types.issubset(_QUOTE_ENTITY_TYPES):
            code_entities.append(MessageEntity(type="code", offset=start, length=end - start))
        elif overlapping_types.isdisjoint(("code", "pre")):
            characters[mention.start()] = "＠"
    entities = sorted([*rendered.entities, *code_entities], key=lambda entity: (entity.offset, -entity.length))
    return MessagePart("".join(characters), entities)


def _iter_parts(rendered: MessagePart) -> Iterator[MessagePart]:
    """Yield consecutive parts of `rendered` that fit the length and entity limits."""
    remaining, start = rendered.text, 0
    while remaining:
        capacity = _compute_capacity(rendered.entities, start)
        text = remaining.encode("utf-16-le")[: 2 * capacity].decode("utf-16-le", errors="ignore") or remaining[0]
        if text != remaining:
            text = text[: _find_split_index(text)]
        end = start + sizeof(text)
        yield MessagePart(text, _clip_entities(rendered.entities, start, end))
        remaining, start = remaining[len(text) :], end


def _compute_capacity(entities: list[MessageEntity], start: int) -> int:
    """Return how many UTF-16 code units from offset `start` fit in one message."""
    entity_bytes = 0
    for count, entity in enumerate(_clip_entities(entities, start, start + MAX_TEXT_LENGTH)):
        entity_bytes += _BYTES_PER_ENTITY + len((entity.url or "").encode())
        if count == MAX_ENTITIES or entity_bytes > MAX_ENTITY_BYTES:
            return entity.offset
    return MAX_TEXT_LENGTH


def _find_split_index(text: str) -> int:
    """Return the index after the last paragraph, line or word break in the second half of `text`, else its length."""
    for separator in ("\n\n", "\n", " "):
        if (index := text.rfind(separator)) > len(text) // 2:
            return index + len(separator)
    return len(text)


def _clip_entities(entities: list[MessageEntity], start: int, end: int) -> list[MessageEntity]:
    """Return the entities that overlap [`start`, `end`), clipped to it and with offsets relative to `start`."""
    spans = ((entity, max(entity.offset, start), min(entity.offset + entity.length, end)) for entity in entities)
    return [
        entity.model_copy(update={"offset": clipped_start - start, "length": clipped_end - clipped_start})
        for entity, clipped_start, clipped_end in spans
        if clipped_start < clipped_end
    ]
