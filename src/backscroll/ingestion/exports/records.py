"""Converts an export's records to messages."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from backscroll.core.memoization import cache_by_word
from backscroll.core.models.records import (
    NO_TOPIC,
    NUMBER_BITS,
    SHARED_NUMBERING,
    ChatKind,
    Message,
    MessageId,
    get_message_number,
    make_message_id,
    to_bot_api_channel_id,
)
from backscroll.core.models.senders import DELETED_ACCOUNT, derive_sender_id
from backscroll.core.text.message_text import (
    build_message_text,
    extract_rich_message_text,
    find_message_spoilers,
    iterate_rich_segments,
    sanitize_text,
)
from backscroll.core.text.spoilers import NO_SPOILERS, Spoilers
from backscroll.ingestion.exports.chats import ExportedChat
from backscroll.ingestion.message_roles import BotIdentity, classify_role

MAX_TEXT_LENGTH = 100_000
"""Telegram allows 4,096 characters, and 32,768 in a rich message."""
_MAX_NAME_LENGTH = 255
_PRE_UPGRADE_OFFSET = 1_000_000_000
"""A supergroup's export subtracts this from the numbers of messages sent before the upgrade."""
_NAMELESS_MEDIA = ("sticker", "voice_message", "video_message")
# A placeholder, or the name that the export gives to a file without one.
_GENERATED_FILE_NAME = re.compile(r"\(File |(?:file|video|audio|sticker)_\d+@")
_COPY_NUMBER = re.compile(r" \(\d+\)(?=\.\w+$)")


@dataclass(slots=True)
class RecordBatch:
    """The messages, topic titles and pins parsed from consecutive records."""

    messages: list[Message] = field(default_factory=list)
    topics: dict[int, list[str]] = field(default_factory=dict)
    """Each topic's titles so far, oldest first."""
    pinned: list[MessageId] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of records that are not messages, by reason."""
    skipped_numbers: list[int | None] = field(default_factory=list)


class RecordParser:
    """Parses one chat's records, in order.

    Records have no topic field, so the topic is found by following replies to the topic's first message.
    """

    def __init__(
        self,
        chat: ExportedChat,
        numbering: int,
        bot: BotIdentity,
        topic_by_message: Mapping[MessageId, int] | None = None,
        sender_ids_by_name: Mapping[str, int] | None = None,
    ) -> None:
        """`topic_by_message` covers stored messages; `sender_ids_by_name` resolves the names in an HTML export."""
        self._chat, self._numbering, self._bot = chat, numbering, bot
        self._sender_ids_by_name = dict(sender_ids_by_name or {})
        self._topic_titles: dict[int, list[str]] = {}
        self._has_shared_numbers = chat.kind in (ChatKind.SUPERGROUP, ChatKind.CHANNEL)
        self._topic_by_message = dict(topic_by_message or {})

    def parse_batch(self, records: Iterable[Any], max_characters: float = math.inf) -> RecordBatch:
        """Parse `records` into a batch, counting those skipped. Stop once the texts reach `max_characters`."""
        batch, character_count = RecordBatch(), 0
        for record in records:
            try:
                if record["type"] == "message":
                    batch.messages.append(message := self._parse_message(record))
                    if (character_count := character_count + len(message.text)) >= max_characters:
                        break
                    continue
                if record["type"] == "service":
                    self._apply_service_event(record, batch)
                    batch.skipped["service"] += 1
                else:
                    batch.skipped["unsupported"] += 1
            except KeyError, TypeError, ValueError, AttributeError, ArithmeticError, OSError, RecursionError:
                batch.skipped["malformed"] += 1
            number = record.get("id") if isinstance(record, dict) else None
            batch.skipped_numbers.append(number if isinstance(number, int) else None)
        return batch

    def _parse_message(self, record: dict[str, Any]) -> Message:
        """Convert `record` to a message and remember its topic. Raise a built-in error if it is malformed."""
        parsed_id, reply_to = self._to_message_id(record["id"]), self._parse_reply_target(record)
        topic = self._topic_by_message.get(reply_to, NO_TOPIC) if reply_to else NO_TOPIC
        if topic:
            self._topic_by_message[parsed_id] = topic
        text, sent_at = _extract_text(record), _parse_timestamp(record, "date")
        sender_name = _sanitize_name(record.get("from") or DELETED_ACCOUNT)
        if len(text) > MAX_TEXT_LENGTH:
            raise ValueError(f"text must have at most {MAX_TEXT_LENGTH} characters, got {len(text)}")
        sender_id = self._get_sender_id(sender_name) if self._chat.is_html else _parse_peer_id(record.get("from_id"))
        edited_at = _parse_timestamp(record, "edited") if "edited" in record else None
        forwarded_from = (
            _sanitize_name(record["forwarded_from"] or DELETED_ACCOUNT) if "forwarded_from" in record else None
        )
        return Message(
            id=parsed_id,
            sent_at=sent_at,
            sender_id=sender_id,
            sender_name=sender_name,
            text=text,
            reply_to=None if reply_to and get_message_number(reply_to) == topic else reply_to,
            topic=topic,
            # Old exports say 1970 for a message that was never edited.
            edited_at=edited_at if edited_at and edited_at >= sent_at else None,
            forwarded_from=forwarded_from,
            forwarded_from_id=_parse_peer_id(record.get("forwarded_from_id")),
            role=classify_role(text, sender_id, self._bot),
            reactions=_check_unsigned(31, sum(int(reaction["count"]) for reaction in record.get("reactions") or ())),
            rough=not record.get("date_unixtime"),
            spoilers=_find_spoilers(record, text),
        )

    def _get_sender_id(self, name: str) -> int:
        """Return the sender id for `name` in an HTML export: a known id, or one derived from the name."""
        return self._sender_ids_by_name.get(name) or self._sender_ids_by_name.setdefault(name, derive_sender_id(name))

    def _apply_service_event(self, record: dict[str, Any], batch: RecordBatch) -> None:
        """Add the topic creation, topic rename or pin in the service `record` to `batch`."""
        event_id, target = self._to_message_id(record["id"]), self._parse_reply_target(record)
        match record.get("action"):
            case "topic_created":
                self._topic_by_message[event_id] = get_message_number(event_id)
                self._add_topic_title(get_message_number(event_id), record["title"], batch)
            case "topic_edit" if target in self._topic_by_message and "new_title" in record:
                self._add_topic_title(self._topic_by_message[target], record["new_title"], batch)
            case "pin_message" if "message_id" in record:
                batch.pinned.append(self._to_message_id(record["message_id"]))

    def _add_topic_title(self, topic: int, title: str, batch: RecordBatch) -> None:
        """Append `title` to the title history of `topic` and store the history in `batch`."""
        batch.topics[topic] = self._topic_titles[topic] = [
            *self._topic_titles.get(topic, ())[-50:],
            _sanitize_name(title),
        ]

    def _to_message_id(self, number: int) -> MessageId:
        """Return the message id for a record's `number`, which is negative if it predates a supergroup upgrade."""
        if number < 0:
            return make_message_id(_check_unsigned(NUMBER_BITS, number + _PRE_UPGRADE_OFFSET), self._numbering)
        return make_message_id(
            _check_unsigned(NUMBER_BITS, number), SHARED_NUMBERING if self._has_shared_numbers else self._numbering
        )

    def _parse_reply_target(self, record: dict[str, Any]) -> MessageId | None:
        """Return the id of the message that `record` replies to, or None if there is none in this chat."""
        number, peer = record.get("reply_to_message_id"), _parse_peer_id(record.get("reply_to_peer_id"))
        return self._to_message_id(number) if number and peer in (None, self._chat.telegram_id) else None


@cache_by_word
def _sanitize_name(name: str) -> str:
    """Return `name` truncated to `_MAX_NAME_LENGTH`, without unstorable characters."""
    return sanitize_text(name[:_MAX_NAME_LENGTH])


def _extract_text(record: dict[str, Any]) -> str:
    """Return the indexable text of `record`, including hidden links, poll options and the file name."""
    entities = record.get("text") or ""
    poll = record.get("poll") or record.get("todo_list")
    return build_message_text(
        extract_rich_message_text(record["rich_message"]) if "rich_message" in record else _flatten_entities(entities),
        hidden_links=()
        if isinstance(entities, str)
        else [entity["href"] for entity in entities if isinstance(entity, dict) and "href" in entity],
        poll=map(_flatten_entities, _extract_poll_texts(poll)) if poll else (),
        file_name=_extract_file_name(record) if "file" in record or "file_name" in record else None,
    )


def _find_spoilers(record: dict[str, Any], text: str) -> Spoilers:
    """Return the spoilers of `record` as offsets into its stored `text`."""
    if "rich_message" in record:
        return find_message_spoilers(text, list(iterate_rich_segments(record["rich_message"])))
    body, poll = record.get("text") or "", record.get("poll") or record.get("todo_list")
    if isinstance(body, str) and not poll:
        return NO_SPOILERS
    texts = [body, *(_extract_poll_texts(poll) if poll else ())]
    entities: list[Any] = [entity for part in texts for entity in ([part] if isinstance(part, str) else part)]
    segments = [(_flatten_entities([entity]), _is_spoiler(entity)) for entity in entities]
    links = [entity["href"] for entity in entities if _is_spoiler(entity) and "href" in entity]
    return find_message_spoilers(text, segments, links)


def _is_spoiler(entity: Any) -> bool:
    """Return whether `entity`, an element of a formatted text, is a spoiler."""
    return isinstance(entity, dict) and entity.get("type") == "spoiler"


def _extract_poll_texts(poll: dict[str, Any]) -> list[Any]:
    """Return the question and the options of `poll`, each a string or a list of entities."""
    return [poll.get("question") or poll["title"], *(answer["text"] for answer in poll["answers"])]


def _extract_file_name(record: dict[str, Any]) -> str | None:
    """Return the original name of the file in `record`, or None.

    Before 2024, and in HTML, the name appears only in the path of a file that was exported too.
    """
    if record.get("media_type") in _NAMELESS_MEDIA or "video_messages/" in (path := record.get("file") or ""):
        return None
    exported_name = path.rpartition("/")[2]
    return record.get("file_name") or (
        None if _GENERATED_FILE_NAME.match(exported_name) else _COPY_NUMBER.sub("", exported_name)
    )


def _flatten_entities(entities: Any) -> str:
    """Return the plain text of `entities`, a string or a list of strings and entity objects."""
    if isinstance(entities, str):
        return entities
    return "".join(entity if isinstance(entity, str) else entity["text"] for entity in entities)


def _parse_timestamp(record: dict[str, Any], field_name: str) -> datetime:
    """Return the UTC timestamp in `field_name`. Exports before June 2022 have only local time, read as UTC."""
    if seconds := record.get(f"{field_name}_unixtime"):
        return datetime.fromtimestamp(_check_unsigned(33, int(seconds)), UTC)
    timestamp = datetime.fromisoformat(record[field_name])
    _check_unsigned(8, timestamp.year - 1969)
    return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _parse_peer_id(peer: Any) -> int | None:
    """Return the Bot API id for an export's `peer`, an integer or a prefixed string; None for None."""
    if peer is None:
        return None
    if isinstance(peer, int):
        # Before April 2021, ids had 32 bits and the higher bits encoded the peer type.
        kind, bare_id = divmod(_check_unsigned(52, peer), 2**32)
        return to_bot_api_channel_id(bare_id) if kind == 2 else bare_id
    return _parse_prefixed_id(peer)


@cache_by_word
def _parse_prefixed_id(peer: str) -> int:
    """Return the Bot API id for a `peer` such as "user123", "chat123" or "channel123"."""
    prefix = peer.rstrip("0123456789")
    bare_id = _check_unsigned(51, int(peer[len(prefix) :]))
    return to_bot_api_channel_id(bare_id) if prefix == "channel" else -bare_id if prefix == "chat" else bare_id


def _check_unsigned(bits: int, value: int) -> int:
    """Return `value` if it is an integer in [0, 2**`bits`); otherwise raise ValueError."""
    if not isinstance(value, int) or not 0 <= value < 1 << bits:
        raise ValueError(f"value must be in [0, 2**{bits}), got {value!r}")
    return value
