"""Domain models: chats, messages, and the bursts, reply links and passages derived from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum, StrEnum
from typing import NamedTuple, NewType

from backscroll.core.text.spoilers import NO_SPOILERS, Spoilers

ChatKey = NewType("ChatKey", int)
"""The internal primary key of a chat. Telegram's ids are aliases, because a supergroup upgrade changes them."""

MessageId = NewType("MessageId", int)
"""A message number packed with the numbering that it belongs to: see `make_message_id`."""

PassageId = NewType("PassageId", int)
"""The id of the burst's first message, followed by PART_BITS bits for the passage's index in the burst.

Passages of any origin other than CHAT have negative ids.
"""

SHARED_NUMBERING = 0
"""Supergroups and channels: every account sees the same message numbers, and t.me links use them."""
BOT_NUMBERING = 1
"""A basic group as the bot sees it. Every account numbers such a group differently."""
EXPORT_NUMBERING = 2
"""A basic group or personal chat as numbered in an export. Each import is assigned a numbering >= this value."""

NO_TOPIC = 0
"""The topic of every message outside a forum, and of a forum's General."""

NUMBER_BITS = 32
PART_BITS = 8


def make_message_id(number: int, numbering: int = SHARED_NUMBERING) -> MessageId:
    """Pack a message `number` and its `numbering` into a MessageId."""
    return MessageId(numbering << NUMBER_BITS | number)


def get_message_number(message_id: MessageId) -> int:
    """Return the Telegram message number packed in `message_id`."""
    return message_id & (1 << NUMBER_BITS) - 1


def get_numbering(message_id: MessageId) -> int:
    """Return the numbering packed in `message_id`."""
    return message_id >> NUMBER_BITS


def to_bot_api_channel_id(bare_id: int) -> int:
    """Convert the unprefixed id of a supergroup or channel to its Bot API id (-100...)."""
    return -(10**12 + bare_id)


class ChatKind(StrEnum):
    """The type of a Telegram chat."""

    BASIC_GROUP = "basic_group"
    SUPERGROUP = "supergroup"
    CHANNEL = "channel"
    PERSONAL = "personal"


@dataclass(frozen=True, slots=True)
class Chat:
    """A stored chat: its internal key and its current Telegram identity."""

    key: ChatKey
    telegram_id: int
    """The current Bot API id."""
    title: str
    kind: ChatKind
    username: str | None = None

    def build_message_url(self, message_id: MessageId, topic: int = NO_TOPIC) -> str | None:
        """Return the t.me URL of a message, or None if its chat type or numbering has no links."""
        if get_numbering(message_id) != SHARED_NUMBERING or self.kind not in (ChatKind.SUPERGROUP, ChatKind.CHANNEL):
            return None
        chat_path = self.username or f"c/{-self.telegram_id - 10**12}"
        return f"https://t.me/{chat_path}/{topic}/{message_id}" if topic else f"https://t.me/{chat_path}/{message_id}"


@dataclass(frozen=True, slots=True)
class Audience:
    """The viewers of a result, represented by the set of chats that all of them may read."""

    chats: frozenset[ChatKey] | None
    """None for the operator, who can read every chat."""
    can_see_contact_names: bool = False
    """Whether person lookups may match an exporter's contact names, which must not leak to members."""
    visible_since: Mapping[ChatKey, datetime] = field(default_factory=dict)
    """For each chat whose earlier history Telegram hides from them, the time of the first message they may read."""

    @classmethod
    def from_chats(cls, *chats: ChatKey) -> Audience:
        """Return an audience that can read exactly `chats`."""
        return cls(frozenset(chats))

    def can_read(self, chat_key: ChatKey) -> bool:
        """Return whether every member of the audience may read the chat."""
        return self.chats is None or chat_key in self.chats

    def can_read_message(self, chat: ChatKey, sent_at: datetime) -> bool:
        """Return whether a message that was sent to `chat` at `sent_at` is visible to this audience."""
        return self.can_read(chat) and sent_at >= self.visible_since.get(chat, sent_at)


OPERATOR = Audience(None, can_see_contact_names=True)


class MessageRole(IntEnum):
    """How a message is treated by the search index."""

    MEMBER = 0
    QUESTION_TO_BOT = 1
    """Indexed so that retrieval reaches the members' replies to it, but never used as evidence."""
    UNINDEXED = 2
    """The bot's own messages, and commands."""


class MessagePosition(NamedTuple):
    """The sort key of a message in its chat. Each topic is a separate conversation, ordered by time."""

    topic: int
    sent_at: datetime
    id: MessageId


@dataclass(frozen=True, slots=True)
class Message:
    """A stored message. The field names are column names of the `messages` table."""

    id: MessageId
    sent_at: datetime
    sender_id: int | None
    """The Bot API id of the user, or of the chat on whose behalf the message was sent."""
    sender_name: str
    text: str
    reply_to: MessageId | None = None
    topic: int = NO_TOPIC
    edited_at: datetime | None = None
    sender_handle: str | None = None
    """The sender's username, without the @."""
    forwarded_from: str | None = None
    role: MessageRole = MessageRole.MEMBER
    reactions: int = 0
    live: bool = False
    """Received by the bot itself, so `sender_name` is the profile name and not an exporter's contact name."""
    rough: bool = False
    """`sent_at` is approximate (HTML, or an export older than June 2022): it may be off by a UTC offset or DST."""
    forwarded_from_id: int | None = None
    """None if the forward header has only a name."""
    spoilers: Spoilers = NO_SPOILERS

    @property
    def position(self) -> MessagePosition:
        """The sort key of this message in its chat."""
        return MessagePosition(self.topic, self.sent_at, self.id)


@dataclass(frozen=True, slots=True)
class Burst:
    """Consecutive messages of one sender that form one utterance: a long message, or several short ones."""

    messages: tuple[Message, ...]

    @property
    def first_message(self) -> Message:
        """The message whose id, sender and reply target stand for the burst."""
        return self.messages[0]

    @property
    def text(self) -> str:
        """The non-empty texts of the messages, one per line."""
        return "\n".join(message.text for message in self.messages if message.text)


@dataclass(frozen=True, slots=True)
class ReplyLink:
    """An edge from a burst to the message that it answers: explicit (probability 1) or inferred."""

    burst: MessageId
    parent: MessageId
    probability: float
    is_thanks: bool


class Origin(IntEnum):
    """The kind of content that a passage was built from."""

    CHAT = 0
    NOTE = 1
    """A fact that the group's admins stated."""
    DOCUMENT = 2
    ATTACHMENT = 3
    """A web page or file linked or attached in a message, and cited through that message."""


@dataclass(frozen=True, slots=True)
class Passage:
    """The unit of search: a burst without its small talk, or one chunk of a long burst."""

    id: PassageId
    burst: MessageId
    message_ids: tuple[MessageId, ...]
    sent_at: datetime
    sender_id: int | None
    topic: int
    text: str
    is_evidence: bool
    origin: Origin = Origin.CHAT
    label: str | None = None
    """The location within a document: `faq.md › Shipping`."""
    url: str | None = None
    spoilers: Spoilers = NO_SPOILERS
