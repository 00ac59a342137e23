"""Models of the Telegram objects that the bot reads.

aiogram's types reject a whole update for one block or field that is newer than they are. These ignore it.
"""

import json
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from backscroll.core.models.records import NO_TOPIC, NUMBER_BITS, ChatKind
from backscroll.core.text.message_text import sanitize_text

StorableText = Annotated[str, BeforeValidator(lambda text: sanitize_text(text) if isinstance(text, str) else text)]
TelegramId = Annotated[int, Field(gt=-(2**53), lt=2**53)]
MessageNumber = Annotated[int, Field(ge=0, lt=2**NUMBER_BITS)]

ANONYMOUS_ADMIN_ID = 1087968824
MESSAGE_UPDATE_TYPES = ("message", "channel_post", "edited_message", "edited_channel_post")

_CHAT_KINDS = {"group": ChatKind.BASIC_GROUP, "supergroup": ChatKind.SUPERGROUP, "channel": ChatKind.CHANNEL}


class TelegramModel(BaseModel):
    """The base of the Telegram models: frozen, and with input values hidden from validation errors."""

    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class TelegramUser(TelegramModel):
    """A Telegram user or bot."""

    id: TelegramId
    is_bot: bool = False
    first_name: StorableText = ""
    last_name: StorableText = ""
    username: StorableText | None = None
    language_code: StorableText | None = None

    @property
    def name(self) -> str:
        return f"{self.first_name} {self.last_name}".strip()


class BotUser(TelegramUser):
    """The bot's own user, as getMe returns it."""

    username: str
    can_read_all_group_messages: bool = False


class TelegramChat(TelegramModel):
    """A chat as Telegram describes it, which may be private."""

    id: TelegramId
    type: str
    title: StorableText = ""
    username: StorableText | None = None
    is_direct_messages: bool = False

    @property
    def is_private(self) -> bool:
        return self.type == "private"

    @property
    def kind(self) -> ChatKind | None:
        """None for chats that are not indexed. A channel's direct messages look like a supergroup, but are private."""
        return None if self.is_direct_messages else _CHAT_KINDS.get(self.type)


class TelegramEntity(TelegramModel):
    """A formatting entity. `offset` and `length` are in UTF-16 code units."""

    type: str
    url: StorableText | None = None
    offset: int = 0
    length: int = 0


class TextItem(TelegramModel):
    """An object of which only the text is read: a poll option, a checklist task or a quote."""

    text: StorableText = ""
    text_entities: tuple[TelegramEntity, ...] = ()


class Poll(TelegramModel):
    """A poll's question and options."""

    question: StorableText
    options: tuple[TextItem, ...] = ()


class Checklist(TelegramModel):
    """A checklist's title and tasks."""

    title: StorableText
    title_entities: tuple[TelegramEntity, ...] = ()
    tasks: tuple[TextItem, ...] = ()


class TelegramFile(TelegramModel):
    """An attached document, audio or video file."""

    file_id: str
    file_name: StorableText | None = None
    file_size: int = 0


class ForwardOrigin(TelegramModel):
    """The original sender of a forwarded message."""

    sender_user: TelegramUser | None = None
    sender_user_name: StorableText = ""
    sender_chat: TelegramChat | None = None
    chat: TelegramChat | None = None

    @property
    def name(self) -> str:
        """The title of the original chat, or the name of the original user."""
        if chat := self.sender_chat or self.chat:
            return chat.title
        return self.sender_user.name if self.sender_user else self.sender_user_name


class ExternalReply(TelegramModel):
    """The target of a reply in another chat or topic."""

    chat: TelegramChat | None = None
    message_id: MessageNumber | None = None


class TopicEvent(TelegramModel):
    """The creation or editing of a forum topic."""

    name: StorableText | None = None


class TelegramMessage(TelegramModel):
    """A message as Telegram sends it."""

    message_id: MessageNumber
    date: datetime = Field(default_factory=lambda: datetime.now(UTC))
    chat: TelegramChat
    user: TelegramUser | None = Field(None, alias="from")
    sender_chat: TelegramChat | None = None
    author_signature: StorableText | None = None
    edit_date: datetime | None = None
    ephemeral_message_id: int | None = None
    receiver_user: TelegramUser | None = None

    message_thread_id: MessageNumber | None = None
    is_topic_message: bool = False
    reply_to_message: TelegramMessage | None = None
    external_reply: ExternalReply | None = None
    quote: TextItem | None = None
    forward_origin: ForwardOrigin | None = None
    is_automatic_forward: bool = False
    via_bot: Any = None

    text: StorableText = ""
    caption: StorableText = ""
    entities: tuple[TelegramEntity, ...] = ()
    caption_entities: tuple[TelegramEntity, ...] = ()
    rich_message: Any = None
    poll: Poll | None = None
    checklist: Checklist | None = None
    document: TelegramFile | None = None
    audio: TelegramFile | None = None
    video: TelegramFile | None = None
    animation: Any = None
    photo: Any = None
    sticker: Any = None
    voice: Any = None
    video_note: Any = None
    location: Any = None
    contact: Any = None

    new_chat_members: tuple[TelegramUser, ...] = ()
    left_chat_member: TelegramUser | None = None
    group_chat_created: bool = False
    migrate_to_chat_id: TelegramId | None = None
    migrate_from_chat_id: TelegramId | None = None
    forum_topic_created: TopicEvent | None = None
    forum_topic_edited: TopicEvent | None = None
    pinned_message: TelegramMessage | None = None

    @property
    def topic(self) -> int:
        """The forum topic id, or NO_TOPIC. Outside forums, message_thread_id identifies a reply chain instead."""
        return (self.message_thread_id or NO_TOPIC) if self.is_topic_message else NO_TOPIC

    @property
    def parent(self) -> TelegramMessage | None:
        """The replied-to message, ignoring the implicit reply to a forum topic's first message."""
        parent = self.reply_to_message
        return None if parent is None or (self.topic and parent.message_id == self.topic) else parent

    @property
    def sender_user(self) -> TelegramUser | None:
        """The sending user; None if sent on behalf of a chat, where `from` is a shared placeholder."""
        return None if self.sender_chat else self.user

    @property
    def is_from_anonymous_admin(self) -> bool:
        return self.sender_chat is not None and self.sender_chat.id == self.chat.id

    @property
    def is_ephemeral(self) -> bool:
        return self.ephemeral_message_id is not None


class ChatMember(TelegramModel):
    """A user's membership status in a chat."""

    status: str
    user: TelegramUser
    is_member: bool = False

    @property
    def is_admin(self) -> bool:
        return self.status in ("creator", "administrator")

    @property
    def is_present(self) -> bool:
        return self.is_admin or self.status == "member" or (self.status == "restricted" and self.is_member)


class ChatMemberUpdate(TelegramModel):
    """A change of a membership, made by `user`."""

    chat: TelegramChat
    user: TelegramUser = Field(alias="from")
    date: datetime
    old_chat_member: ChatMember
    new_chat_member: ChatMember


class CallbackQuery(TelegramModel):
    """A press of an inline keyboard button."""

    id: str
    user: TelegramUser = Field(alias="from")
    message: TelegramMessage
    data: StorableText = ""


class ReactionUpdate(TelegramModel):
    """A change of one user's reactions to a message."""

    chat: TelegramChat
    message_id: MessageNumber
    old_reaction: tuple[Any, ...] = ()
    new_reaction: tuple[Any, ...] = ()


class TelegramUpdate(TelegramModel):
    """An incoming update. The field names are also the `allowed_updates` that the bot subscribes to."""

    message: TelegramMessage | None = None
    channel_post: TelegramMessage | None = None
    edited_message: TelegramMessage | None = None
    edited_channel_post: TelegramMessage | None = None
    my_chat_member: ChatMemberUpdate | None = None
    chat_member: ChatMemberUpdate | None = None
    message_reaction: ReactionUpdate | None = None
    callback_query: CallbackQuery | None = None

    @property
    def effective_message(self) -> TelegramMessage | None:
        """The new or edited message or channel post, if any."""
        return self.message or self.channel_post or self.edited_message or self.edited_channel_post

    @property
    def effective_chat(self) -> TelegramChat | None:
        """The chat in which the update occurred, if any."""
        button_message = self.callback_query and self.callback_query.message
        event = (
            self.effective_message or self.my_chat_member or self.chat_member or self.message_reaction or button_message
        )
        return event.chat if event else None


def parse_update(raw_update: str) -> TelegramUpdate:
    """Parse an update's JSON; raise ValueError if it is invalid."""
    # Pydantic's JSON parser rejects a lone surrogate; json.loads keeps it for StorableText to replace.
    return TelegramUpdate.model_validate(json.loads(raw_update))


def extract_chat_id(update: dict[str, Any]) -> int:
    """Return the update's Telegram chat id, or 0. Accepts any shape, so that every update can be stored."""
    for event in update.values():
        match event:
            case {"chat": {"id": int(chat_id)}} | {"message": {"chat": {"id": int(chat_id)}}} if abs(chat_id) < 2**53:
                return chat_id
    return 0


def salvage_update(raw_update: str) -> str | None:
    """Return the update's JSON without the message fields that fail validation, or None if it has no message."""
    update = json.loads(raw_update)
    for update_type in MESSAGE_UPDATE_TYPES:
        match update.get(update_type):
            case {"message_id": message_id, "chat": {"id": telegram_chat_id, "type": chat_type}} as message:
                required_fields = {"message_id": message_id, "chat": {"id": telegram_chat_id, "type": chat_type}}
                return json.dumps({update_type: required_fields | _select_valid_fields(required_fields, message)})
    return None


def _select_valid_fields(required_fields: dict[str, Any], message: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of `message` that pass validation when added to `required_fields`."""
    valid_fields = {}
    match message.get("from"):
        # Keep the sender id even if the rest of the sender is invalid, so that an opt-out still applies.
        case {"id": int(sender_id)}:
            valid_fields["from"] = {"id": sender_id}
    for name, value in message.items():
        try:
            TelegramMessage.model_validate(required_fields | {name: value})
        except ValueError:
            continue
        valid_fields[name] = value
    return valid_fields
