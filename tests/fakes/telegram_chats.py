"""The users and chats of the fake Telegram server, through which tests simulate user actions."""

import itertools
import time
from dataclasses import dataclass, field

from tests.fakes.telegram_text import detect_entities, get_entity_text

ANONYMOUS_ADMIN = {"id": 1087968824, "is_bot": True, "first_name": "Group", "username": "GroupAnonymousBot"}
CHANNEL_BOT = {"id": 136817688, "is_bot": True, "first_name": "Channel", "username": "Channel_Bot"}
LINKED_CHANNEL = {"id": 777000, "is_bot": False, "first_name": "Telegram"}
_ADMIN_RIGHTS = """can_be_edited can_manage_chat can_delete_messages can_manage_video_chats can_restrict_members
    can_promote_members can_change_info can_invite_users can_post_stories can_edit_stories can_delete_stories
    can_send_welcome_messages"""
_MEMBER_RIGHTS = """can_send_messages can_send_audios can_send_documents can_send_photos can_send_videos
    can_send_video_notes can_send_voice_notes can_send_polls can_send_other_messages can_add_web_page_previews
    can_react_to_messages can_edit_tag can_change_info can_invite_users can_pin_messages can_manage_topics"""


@dataclass(eq=False)
class BotMessage:
    """A message from the bot, in its current state."""

    chat: FakeChat
    id: int
    text: str
    entities: list
    buttons: list
    topic: int | None = None
    reply_to: int | None = None
    receiver: int | None = None
    """The id of the only user who sees it, if it is ephemeral."""
    ephemeral_id: int | None = None
    has_link_preview: bool = True
    file: tuple | None = None
    """The name and bytes of a document, whose caption is `text`."""
    previous_texts: list = field(default_factory=list)

    @property
    def links(self):
        return [entity["url"] for entity in self.entities if entity["type"] == "text_link"]

    @property
    def labels(self):
        return [button["text"] for button in self.buttons]

    @property
    def is_public(self):
        return self.receiver is None and self.chat.kind != "private"

    def get_entity_texts(self, entity_type):
        """Return the text of each entity of `entity_type`."""
        return [get_entity_text(self.text, entity) for entity in self.entities if entity["type"] == entity_type]

    def get_button(self, label):
        """Return the first button whose text contains `label`."""
        matching = [button for button in self.buttons if label in button["text"]]
        assert matching, f"no button {label!r} among {self.labels}"
        return matching[0]

    def to_json(self):
        """Return the Bot API Message object."""
        message = self.chat.build_message_json(self.id, self.topic, self.reply_to)
        message |= {"from": self.chat.telegram.bot, "text": self.text, "entities": self.entities}
        if self.receiver:
            receiver = self.chat.telegram.users[self.receiver].to_json()
            message |= {"ephemeral_message_id": self.ephemeral_id, "receiver_user": receiver}
        return message


class FakeChat:
    """A private chat, group or channel, with its members and messages."""

    def __init__(self, telegram, chat_id, kind, title=None, username=None, forum=False):
        self.telegram, self.id, self.kind = telegram, chat_id, kind
        self.title, self.username, self.forum = title, username, forum
        self.statuses = {}
        self.messages = {}
        self.topics = set()
        self.bot_messages = []
        self.drafts = []
        self.upgraded_to = None
        self.bot_reads_all = False
        self.has_visible_history = kind != "group"
        self.hides_members = False
        self.last_id_before_bot_joined = 0
        self.cached_ids = set()
        """The message ids in the Bot API server's cache. Clear it to simulate its expiry after 30 idle minutes."""
        self.last_message_id = 0
        self.ephemeral_commands = {}
        self._ephemeral_ids = itertools.count(1)
        self._read_count = 0
        telegram.chats[chat_id] = self

    def to_json(self):
        """Return the Bot API Chat object."""
        optional = {"title": self.title, "username": self.username, "is_forum": self.forum}
        return {"id": self.id, "type": self.kind, **{name: value for name, value in optional.items() if value}}

    @property
    def bot_status(self):
        return self.statuses.get(self.telegram.bot["id"], "left")

    def allocate_message_id(self):
        """Return the chat's next message id."""
        self.last_message_id += 1
        return self.last_message_id

    def allocate_ephemeral_id(self):
        """Return the chat's next ephemeral message id."""
        return next(self._ephemeral_ids)

    def build_message_json(self, message_id, topic=None, reply_to=None):
        """Return a Message object with its id, date, chat, reply and topic fields, but no sender or content."""
        message = {"message_id": message_id, "date": int(time.time()), "chat": self.to_json()}
        parent = self.messages.get(reply_to or topic)
        if parent:
            message["reply_to_message"] = {name: value for name, value in parent.items() if name != "reply_to_message"}
        if topic:
            message |= {"message_thread_id": topic, "is_topic_message": True}
        elif parent and self.kind == "supergroup" and not self.forum:
            message["message_thread_id"] = parent.get("message_thread_id", parent["message_id"])
        return message

    def build_member_json(self, user_id, status=None):
        """Return the ChatMember object of `user_id`, with `status` or else the user's current status."""
        status = status or self.statuses.get(user_id, "left")
        user = self.telegram.bot if user_id == self.telegram.bot["id"] else self.telegram.users[user_id].to_json()
        restricted = {"status": "restricted", "until_date": 0, **dict.fromkeys(_MEMBER_RIGHTS.split(), False)}
        extra = {
            "creator": {"is_anonymous": False},
            "administrator": {"is_anonymous": False, **dict.fromkeys(_ADMIN_RIGHTS.split(), True)},
            "kicked": {"until_date": 0},
            "restricted": restricted | {"is_member": True},
            "restricted and gone": restricted | {"is_member": False},
        }
        return {"status": status, "user": user, **extra.get(status, {})}

    def get_link(self, message):
        """Return the t.me URL of `message`."""
        chat_path = self.username or f"c/{-self.id - 10**12}"
        topic = f"{message['message_thread_id']}/" if message.get("is_topic_message") else ""
        return f"https://t.me/{chat_path}/{topic}{message['message_id']}"

    def post_message(self, sender, text=None, *, reply_to=None, topic=None, age_seconds=0, **fields):
        """Post as `sender`, a user or a chat, and return the Message object, backdated by `age_seconds`.

        A command that the bot's menu marks as ephemeral is sent as an ephemeral message.
        """
        parent_id = reply_to.id if isinstance(reply_to, BotMessage) else reply_to and reply_to["message_id"]
        with self.telegram.state_changed:
            is_ephemeral = self.kind != "private" and isinstance(sender, FakeUser) and self.telegram.is_ephemeral(text)
            message = self.build_message_json(
                0 if is_ephemeral else self.allocate_message_id(), topic, parent_id
            ) | self._build_sender_fields(sender)
            message["date"] -= age_seconds
            if text is not None:
                message |= {"text": text, "entities": list(detect_entities(text))}
            message |= fields
            if is_ephemeral:
                message["ephemeral_message_id"] = self.allocate_ephemeral_id()
                self.ephemeral_commands[message["ephemeral_message_id"]] = time.monotonic()
            else:
                self.messages[message["message_id"]] = message
            self.telegram.transcript.append((self, sender, message))
            if self._is_visible_to_bot(message):
                self.cached_ids.add(message["message_id"])
                self.telegram.push_update({"channel_post" if self.kind == "channel" else "message": message})
        return message

    def _build_sender_fields(self, sender):
        """Return the `from` and `sender_chat` fields for `sender`. A user who is not a member becomes one."""
        if isinstance(sender, FakeUser):
            if self.kind != "private" and self.statuses.get(sender.id, "left") == "left":
                self.statuses[sender.id] = "member"
            return {"from": sender.to_json()}
        if self.kind == "channel":
            return {"sender_chat": self.to_json()}
        return {"from": ANONYMOUS_ADMIN if sender is self else CHANNEL_BOT, "sender_chat": sender.to_json()}

    def _is_visible_to_bot(self, message):
        """Return whether the bot receives `message`, given its member status and privacy mode."""
        if self.kind == "private" or self.bot_status == "administrator":
            return True
        is_reply_to_bot = message.get("reply_to_message", {}).get("from") == self.telegram.bot
        is_service = "text" not in message and "caption" not in message
        is_command = str(message.get("text")).startswith("/")
        return self.bot_status == "member" and (self.bot_reads_all or is_reply_to_bot or is_service or is_command)

    def can_bot_find_message(self, message_id):
        """Return whether Telegram finds the message for the bot, given privacy mode and a hidden history."""
        is_in_visible_history = self.has_visible_history or message_id > self.last_id_before_bot_joined
        return (
            message_id in self.messages and is_in_visible_history and self._is_visible_to_bot(self.messages[message_id])
        )

    def add_member(self, user, *, age_seconds=0):
        """Add `user`, backdated by `age_seconds`. The bot gets a service message and, if admin, a status update."""
        change = self._change_status(user, user.id, "member")
        if self.bot_status == "administrator":
            self.telegram.push_update({"chat_member": change | {"date": change["date"] - age_seconds}})
        self.post_message(user, new_chat_members=[user.to_json()], age_seconds=age_seconds)

    def edit_message(self, message, text):
        """Replace the text of `message` and send the bot the update."""
        edited = message | {"text": text, "entities": list(detect_entities(text)), "edit_date": int(time.time())}
        self.messages[message["message_id"]] = edited
        self.telegram.push_update({"edited_channel_post" if self.kind == "channel" else "edited_message": edited})

    def delete_message(self, message):
        """Delete `message`. Like Telegram, send the bot no update."""
        del self.messages[message["message_id"]]

    def add_bot(self, actor, *, admin=True, notify_bot=True):
        """Add the bot on behalf of `actor`. The bot gets the updates only if `notify_bot` is true."""
        self.bot_reads_all, self.last_id_before_bot_joined = not self.telegram.privacy_mode, self.last_message_id
        status = "administrator" if admin else "member"
        if not notify_bot:
            self.statuses[self.telegram.bot["id"]] = status
            return
        with self.telegram.state_changed:
            self.set_bot_status(actor, status)
            if self.kind != "channel":
                self.post_message(actor, new_chat_members=[self.telegram.bot])

    def set_bot_status(self, actor, status):
        """Change the bot's member status and send it the update."""
        self.telegram.push_update({"my_chat_member": self._change_status(actor, self.telegram.bot["id"], status)})

    def set_status(self, actor, user, status):
        """Change the member status of `user`. The bot gets the update only if it is an admin."""
        change = self._change_status(actor, user.id, status)
        if self.bot_status == "administrator":
            self.telegram.push_update({"chat_member": change})

    def _change_status(self, actor, user_id, status):
        """Store the status of `user_id` and return the ChatMemberUpdated object."""
        old_member = self.build_member_json(user_id)
        change = {"chat": self.to_json(), "from": self._build_sender_fields(actor)["from"], "date": int(time.time())}
        self.statuses[user_id] = status
        return change | {"old_chat_member": old_member, "new_chat_member": self.build_member_json(user_id)}

    def create_topic(self, actor, name):
        """Create a forum topic and return its id."""
        topic_id = self.last_message_id + 1
        self.topics.add(topic_id)
        self.post_message(actor, topic=topic_id, forum_topic_created={"name": name, "icon_color": 7322096})
        return topic_id

    def rename(self, actor, title):
        """Change the title and post the service message."""
        self.title = title
        self.post_message(actor, new_chat_title=title)

    def upgrade(self, actor, *, notify_bot=True):
        """Upgrade to a supergroup and return it. The bot gets its membership update before the migration messages."""
        supergroup = FakeChat(self.telegram, -(10**12) - self.telegram.allocate_id(), "supergroup", self.title)
        supergroup.statuses, supergroup.bot_reads_all = (
            self.statuses | {self.telegram.bot["id"]: "left"},
            self.bot_reads_all,
        )
        self.upgraded_to, supergroup.has_visible_history = supergroup, self.has_visible_history
        if notify_bot:
            supergroup.set_bot_status(actor, self.bot_status)
            supergroup.post_message(actor, migrate_from_chat_id=self.id)
            self.post_message(actor, migrate_to_chat_id=supergroup.id)
        supergroup.statuses[self.telegram.bot["id"]] = self.bot_status
        return supergroup

    def wait_for_message(self, timeout=60):
        """Wait for the bot's oldest unread message in this chat, mark it read and return it."""
        self.telegram.wait_for(
            lambda: len(self.bot_messages) > self._read_count, f"a message in {self.title or self.id}", timeout
        )
        self._read_count += 1
        return self.bot_messages[self._read_count - 1]

    def take_unread(self):
        """Return the bot's unread messages in this chat and mark them read."""
        unread, self._read_count = self.bot_messages[self._read_count :], len(self.bot_messages)
        return unread

    def ask(self, sender, text, **options):
        """Post `text` as `sender`, then wait for and return the bot's next message."""
        self.take_unread()
        self.post_message(sender, text, **options)
        return self.wait_for_message()


class FakeUser:
    """A Telegram user, with a private chat with the bot."""

    def __init__(self, telegram, user_id, name, language="en", username=None):
        self.telegram, self.id, self.name, self.language, self.username = telegram, user_id, name, language, username
        self.chat = FakeChat(telegram, user_id, "private")
        telegram.users[user_id] = self

    def to_json(self):
        """Return the Bot API User object."""
        optional = {"language_code": self.language, "username": self.username}
        user = {"id": self.id, "is_bot": False, "first_name": self.name}
        return user | {name: value for name, value in optional.items() if value}

    def ask(self, text, **options):
        """Send `text` in the private chat and return the bot's next message."""
        return self.chat.ask(self, text, **options)

    def send_file(self, name, content, size=None):
        """Send a document in the private chat and return the bot's next message. `size` overrides its size."""
        file_id = f"file{self.telegram.allocate_id()}"
        self.telegram.files[file_id] = (content, size or len(content))
        document = {"file_id": file_id, "file_unique_id": file_id, "file_name": name, "file_size": size or len(content)}
        return self.ask(None, document=document)

    def press_button(self, message, label):
        """Press the button of `message` that matches `label` and return the text of the bot's callback answer."""
        return self.send_callback(message, message.get_button(label)["callback_data"])

    def send_callback(self, message, data):
        """Send a callback query with arbitrary `data`, as any client can, and return the text of the bot's answer."""
        query_id = str(self.telegram.allocate_id())
        self.telegram.callback_query_times[query_id] = time.monotonic()
        query = {
            "id": query_id,
            "from": self.to_json(),
            "message": message.to_json(),
            "chat_instance": "1",
            "data": data,
        }
        self.telegram.push_update({"callback_query": query})
        self.telegram.wait_for(lambda: query_id in self.telegram.callback_answers, "the callback query's answer")
        return self.telegram.callback_answers[query_id]

    def open_deep_link(self, message, label):
        """Follow the /start deep link of the button that matches `label` and return the bot's reply."""
        return self.ask("/start " + message.get_button(label)["url"].partition("?start=")[2])
