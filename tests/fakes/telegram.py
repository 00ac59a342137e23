"""A Bot API server on loopback that rejects the requests that Telegram rejects.

with FakeTelegram() as telegram:  # run the bot with BOT_TOKEN=telegram.token TELEGRAM_API_URL=telegram.url
    ann = telegram.create_user("Ann")
    group = telegram.create_group("Bakers", creator=ann)
    group.add_bot(ann)
    print(group.wait_for_message().text)
    group.post_message(ann, "The oven is booked on Fridays")
    print(group.ask(ann, "/ask When is the oven booked?").text)
"""

import contextlib
import email
import http.client
import itertools
import json
import math
import re
import threading
import time
from collections import defaultdict
from urllib.parse import parse_qsl, urlsplit

from tests.fakes.loopback import DISCONNECT, FakeResponse, LoopbackServer, QuietHandler
from tests.fakes.telegram_chats import BotMessage, FakeChat, FakeUser
from tests.fakes.telegram_text import BotApiError, parse_message_text

MAX_FILE_BYTES = 20 * 2**20
EPHEMERAL_WINDOW_SECONDS = 15
LOST_RESPONSE = object()
"""Fault: the call takes effect, but the connection closes before the response."""
_OPT_IN_UPDATE_TYPES = {"chat_member", "message_reaction", "message_reaction_count"}
_STRING_FIELDS = {
    "text",
    "url",
    "secret_token",
    "callback_query_id",
    "file_id",
    "action",
    "parse_mode",
    "language_code",
    "document",
    "caption",
}


class FakeTelegram:
    """A fake Bot API server with in-memory users and chats. Holding `state_changed` makes several actions atomic."""

    token = "4242:fake-token"

    def __init__(self):
        self.bot = {"id": 4242, "is_bot": True, "first_name": "Backscroll", "username": "backscroll_bot"}
        self.privacy_mode = False
        self.supports_ephemeral = True
        self.enforces_rate_limits = True
        self.state_changed = threading.Condition()
        self.chats, self.users, self.files, self.menus = {}, {}, {}, {}
        self.callback_query_times, self.callback_answers = {}, {}
        self.pending_updates, self.calls, self.rejected_calls, self.transcript = [], [], [], []
        self.webhook = None
        self.webhook_port = None
        """The loopback port to which the webhook's public URL maps."""
        self.inject_fault = lambda method: None
        """May return a fault for a method name: a FakeResponse, DISCONNECT or LOST_RESPONSE."""
        self._faults = []
        self._allowed_updates = []
        self._ids = itertools.count(100_000)
        self._update_ids = itertools.count(5000)
        self._send_times = defaultdict(list)
        self._active_poll = None
        self._closed = False

    def __enter__(self):
        self._server = LoopbackServer(("127.0.0.1", 0), _BotApiHandler)
        self._server.telegram = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        threading.Thread(target=self._deliver_to_webhook, daemon=True).start()
        return self

    def __exit__(self, *_):
        with self.state_changed:
            self._closed = True
            self.state_changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def allocate_id(self):
        """Return a new unique id for a user, chat, file or callback query."""
        return next(self._ids)

    def create_user(self, name, language="en", *, username=None, id=None):
        """Create and return a user."""
        return FakeUser(self, id or self.allocate_id(), name, language, username)

    def create_group(self, title, creator, members=(), *, kind="supergroup", username=None, forum=False, id=None):
        """Create and return a group or channel that the bot has not joined."""
        chat_id = id or -self.allocate_id() - (0 if kind == "group" else 10**12)
        chat = FakeChat(self, chat_id, kind, title, username, forum)
        chat.statuses = {creator.id: "creator"} | {member.id: "member" for member in members}
        return chat

    def push_update(self, update):
        """Queue `update` for the bot if it has subscribed to that update type."""
        (update_type,) = update
        with self.state_changed:
            if update_type in self._allowed_updates or (
                not self._allowed_updates and update_type not in _OPT_IN_UPDATE_TYPES
            ):
                self.pending_updates.append({"update_id": next(self._update_ids), **update})
                self.state_changed.notify_all()

    def restart_update_ids(self, first_id):
        """Restart update ids at `first_id`, as Telegram does after an idle week."""
        self._update_ids = itertools.count(first_id)

    def fail_calls(self, method, error=None, *, times=1, delay=0, **expected_params):
        """Delay the next `times` calls of `method` that match `expected_params`, then raise `error` if it is given."""
        self._faults.append({"call": (method, expected_params), "error": error, "times": times, "delay": delay})

    def get_calls(self, method, **expected_params):
        """Return the parameters of each recorded call of `method` that matches `expected_params`."""
        return [params for name, params in self.calls if name == method and expected_params.items() <= params.items()]

    def wait_for(self, condition, description, timeout=60):
        """Block until `condition()` is true; fail with `description` after `timeout` seconds."""
        with self.state_changed:
            assert self.state_changed.wait_for(condition, timeout), f"timed out waiting for {description}"

    def is_ephemeral(self, text):
        """Return whether `text` starts with a command that a group menu marks as ephemeral."""
        name = re.match(r"/(\w+)|", text or "")[1]
        menus = [menu for (scope, _), menu in self.menus.items() if scope != "all_private_chats"]
        return any(command["command"] == name and command.get("is_ephemeral") for menu in menus for command in menu)

    def call_method(self, method, params):
        """Record and execute the Bot API `method`; return its result or raise BotApiError."""
        with self.state_changed:
            self.calls.append((method, params))
            self.state_changed.notify_all()
            fault = self._take_fault(method, params)
        time.sleep(fault["delay"])
        if fault["error"]:
            raise fault["error"]
        implementation = getattr(
            self, "_api_" + re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), method), None
        )
        if not implementation:
            raise BotApiError("Not Found", 404)
        with self.state_changed:
            try:
                return implementation(**params)
            except BotApiError as error:
                self.rejected_calls.append((method, params, str(error)))
                raise
            finally:
                self.state_changed.notify_all()

    def _take_fault(self, method, params):
        """Consume and return the first fault that matches the call, or a no-op fault."""
        for fault in self._faults:
            name, expected_params = fault["call"]
            if fault["times"] and name == method and expected_params.items() <= params.items():
                fault["times"] -= 1
                return fault
        return {"error": None, "delay": 0}

    def _api_get_me(self):
        """Return the bot's user, with its privacy mode."""
        return self.bot | {"can_join_groups": True, "can_read_all_group_messages": not self.privacy_mode}

    def _api_get_updates(self, offset=0, limit=100, timeout=0, allowed_updates=None):
        """Acknowledge updates before `offset` and long-poll for more. A newer poll terminates this one."""
        if self.webhook:
            raise BotApiError("can't use getUpdates method while webhook is active; use deleteWebhook first", 409)
        if allowed_updates is not None:
            self._allowed_updates = allowed_updates
        self.pending_updates[:] = [update for update in self.pending_updates if update["update_id"] >= offset]
        self._active_poll = poll = object()
        self.state_changed.notify_all()
        self.state_changed.wait_for(
            lambda: self.pending_updates or self._active_poll is not poll or self._closed, timeout
        )
        if self._active_poll is not poll:
            raise BotApiError(
                "terminated by other getUpdates request; make sure that only one bot instance is running", 409
            )
        return self.pending_updates[: min(limit, 100)]

    def _api_set_webhook(self, url, secret_token=None, allowed_updates=None, **_):
        """Validate and store the webhook's URL and secret."""
        if not url.startswith("https://"):
            raise BotApiError("bad webhook: An HTTPS URL must be provided for webhook")
        if secret_token and not re.fullmatch(r"[\w-]{1,256}", secret_token, re.ASCII):
            raise BotApiError("secret token contains unallowed characters")
        if allowed_updates is not None:
            self._allowed_updates = allowed_updates
        self.webhook = {"url": url, "secret": secret_token}
        return True

    def _api_delete_webhook(self, drop_pending_updates=False):
        """Remove the webhook, optionally dropping pending updates."""
        self.webhook = None
        if drop_pending_updates:
            self.pending_updates.clear()
        return True

    def post_to_webhook(self, body, secret):
        """POST `body` to the bot's webhook with `secret` and return the HTTP status."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.webhook_port, timeout=10)) as connection:
            headers = {"X-Telegram-Bot-Api-Secret-Token": secret} if secret else {}
            connection.request("POST", urlsplit(self.webhook["url"]).path, body, headers)
            return connection.getresponse().status

    def _deliver_to_webhook(self):
        """Deliver pending updates in order until closed, retrying each until it gets a 2xx status."""
        while True:
            with self.state_changed:
                self.state_changed.wait_for(lambda: self._closed or (self.webhook and self.pending_updates))
                if self._closed:
                    return
                update, secret = self.pending_updates[0], self.webhook["secret"]
            with contextlib.suppress(OSError, http.client.HTTPException):
                if self.post_to_webhook(json.dumps(update), secret) // 100 == 2:
                    with self.state_changed:
                        self.pending_updates.remove(update)
                        self.state_changed.notify_all()
                    continue
            time.sleep(0.2)

    def _api_set_my_commands(self, commands, scope=None, language_code=None):
        """Validate `commands` and store them by scope and language."""
        for command in commands:
            if not re.fullmatch("[a-z0-9_]{1,32}", command["command"]) or not 0 < len(command["description"]) <= 256:
                raise BotApiError("BOT_COMMAND_INVALID")
        self.menus[scope["type"] if scope else "default", language_code] = commands
        return True

    def _api_set_chat_menu_button(self, menu_button):
        """Validate that a web app button has an HTTPS URL."""
        if menu_button["type"] == "web_app" and not menu_button["web_app"]["url"].startswith("https://"):
            raise BotApiError("Bad Request: menu button Web App URL is invalid: Only HTTPS links are allowed")
        return True

    def _get_chat(self, chat_id):
        """Return the chat, or raise BotApiError if it is unknown, upgraded or inaccessible to the bot."""
        chat = self.chats.get(chat_id)
        if not chat:
            raise BotApiError("chat not found")
        if chat.upgraded_to:
            raise BotApiError("group chat was upgraded to a supergroup chat", migrate_to_chat_id=chat.upgraded_to.id)
        if chat.kind == "private" and not chat.messages:
            raise BotApiError("bot can't initiate conversation with a user", 403)
        if chat.kind != "private" and chat.bot_status in ("left", "kicked"):
            raise BotApiError("bot is not a member of the chat", 403)
        return chat

    def _api_get_chat_member(self, chat_id, user_id):
        """Return the ChatMember object of `user_id`."""
        chat = self._get_chat(chat_id)
        if user_id not in self.users and user_id != self.bot["id"]:
            raise BotApiError("PARTICIPANT_ID_INVALID")
        is_bot_or_admin = user_id == self.bot["id"] or chat.statuses.get(user_id) in ("creator", "administrator")
        if chat.hides_members and chat.bot_status != "administrator" and not is_bot_or_admin:
            raise BotApiError("CHAT_ADMIN_REQUIRED")
        return chat.build_member_json(user_id)

    def _api_get_chat(self, chat_id):
        """Return the Chat object, with `has_visible_history` only if it is true."""
        chat = self._get_chat(chat_id)
        return chat.to_json() | ({"has_visible_history": True} if chat.has_visible_history else {})

    def _api_get_chat_administrators(self, chat_id):
        """Return the ChatMember objects of the chat's human admins."""
        chat = self._get_chat(chat_id)
        admin_ids = [user_id for user_id, status in chat.statuses.items() if status in ("creator", "administrator")]
        return [chat.build_member_json(user_id) for user_id in admin_ids if user_id in self.users]

    def _api_set_message_reaction(self, chat_id, message_id, reaction=()):
        """Raise BotApiError if the message does not exist; the bot uses this to detect deletions."""
        chat = self._get_chat(chat_id)
        if message_id not in chat.cached_ids and not chat.can_bot_find_message(message_id):
            raise BotApiError("message to react not found")
        chat.cached_ids.add(message_id)
        if message_id not in chat.messages:
            raise BotApiError("MESSAGE_ID_INVALID")
        # For an existing message, Telegram may succeed or return REACTION_EMPTY; simulate both.
        if not reaction and message_id % 2:
            raise BotApiError("REACTION_EMPTY")
        return True

    def _api_send_chat_action(self, chat_id, action, message_thread_id=None):
        """Validate the chat and the topic."""
        self._check_thread(self._get_chat(chat_id), message_thread_id)
        return True

    def _api_send_message(self, chat_id, text="", message_thread_id=None, **params):
        """Validate, rate-limit and record a message from the bot; return its Message object."""
        chat = self._get_chat(chat_id)
        self._check_thread(chat, message_thread_id)
        reply = params.get("reply_parameters", {})
        parent = chat.messages.get(reply.get("message_id"))
        if "message_id" in reply and not parent and not reply.get("allow_sending_without_reply"):
            raise BotApiError("message to be replied not found")
        receiver = self._resolve_receiver(chat, params.get("ephemeral_message_parameters"), reply)
        content = self._parse_content(text, params)
        self._enforce_rate_limits(chat, receiver)
        bot_message = BotMessage(
            chat, 0 if receiver else chat.allocate_message_id(), *content, message_thread_id, receiver=receiver
        )
        bot_message.reply_to = parent and parent["message_id"]
        bot_message.has_link_preview = not params.get("link_preview_options", {}).get("is_disabled")
        if receiver:
            bot_message.ephemeral_id = chat.allocate_ephemeral_id()
        else:
            chat.messages[bot_message.id] = bot_message.to_json()
        chat.bot_messages.append(bot_message)
        self.transcript.append((chat, None, bot_message))
        return bot_message.to_json()

    def _api_send_document(self, chat_id, document, caption="", message_thread_id=None, **uploads):
        """Record an uploaded document as a message from the bot; return its Message object."""
        name, content = uploads[document.removeprefix("attach://")]
        if len(content) > 50_000_000:
            raise BotApiError("Request Entity Too Large", 413)
        if len(caption) > 1024:
            raise BotApiError("message caption is too long")
        message = self._api_send_message(chat_id, caption or name, message_thread_id)
        self.chats[chat_id].bot_messages[-1].file = name, content
        return message

    def _resolve_receiver(self, chat, ephemeral_params, reply_params):
        """Validate `ephemeral_params` and return the receiver's user id, or None for a regular message."""
        if not self.supports_ephemeral:
            return None
        if not ephemeral_params:
            if "ephemeral_message_id" in reply_params:
                raise BotApiError("a reply to an ephemeral message must be ephemeral")
            return None
        if chat.kind not in ("group", "supergroup") or ephemeral_params["receiver_user_id"] not in chat.statuses:
            raise BotApiError("ephemeral message receiver not found")
        command_time = chat.ephemeral_commands.get(reply_params.get("ephemeral_message_id"))
        trigger_time = command_time or self.callback_query_times.get(
            ephemeral_params.get("callback_query_id"), -math.inf
        )
        needs_trigger = chat.bot_status != "administrator" or "ephemeral_message_id" in reply_params
        if needs_trigger and time.monotonic() - trigger_time > EPHEMERAL_WINDOW_SECONDS:
            raise BotApiError("not enough rights to send an ephemeral message")
        return ephemeral_params["receiver_user_id"]

    def _parse_content(self, text, params):
        """Validate a message and return its (text, entities, buttons)."""
        buttons = [button for row in params.get("reply_markup", {}).get("inline_keyboard", []) for button in row]
        if len(buttons) > 100:
            raise BotApiError("reply markup is too long")
        for button in buttons:
            if not button["text"] or ("url" not in button and not 0 < len(button["callback_data"].encode()) <= 64):
                raise BotApiError("BUTTON_DATA_INVALID")
        return *parse_message_text(text, params.get("entities", []), params.get("parse_mode")), buttons

    def _check_thread(self, chat, thread_id):
        """Raise BotApiError if `thread_id` is set and is not a topic of `chat`."""
        if thread_id and thread_id not in chat.topics:
            raise BotApiError("message thread not found")

    def _enforce_rate_limits(self, chat, receiver):
        """Record a send, or raise a 429 error.

        The limits are 6 messages in 5 seconds per chat, 20 per minute per group and 30 per second overall.
        """
        if not self.enforces_rate_limits:
            return
        now = time.monotonic()
        limits = [((chat.id, receiver), 6, 5), (None, 30, 1)]
        if chat.kind != "private" and not receiver:
            limits.append((chat.id, 20, 60))
        for key, max_sends, window_seconds in limits:
            recent_times = self._send_times[key][-max_sends:]
            if len(recent_times) == max_sends and now - recent_times[0] < window_seconds:
                retry_after = math.ceil(recent_times[0] + window_seconds - now)
                raise BotApiError(f"retry after {retry_after}", 429, retry_after=retry_after)
        for key, _, _ in limits:
            self._send_times[key].append(now)

    def _api_edit_message_text(self, chat_id, message_id, text="", **params):
        """Edit a message from the bot and return its Message object."""
        chat = self._get_chat(chat_id)
        bot_message = self._apply_edit(
            chat, [bot_message for bot_message in chat.bot_messages if bot_message.id == message_id != 0], text, params
        )
        chat.messages[message_id] = bot_message.to_json()
        return bot_message.to_json()

    def _api_edit_ephemeral_message_text(self, chat_id, receiver_user_id, ephemeral_message_id, text="", **params):
        """Edit an ephemeral message from the bot."""
        chat, target_key = self._get_chat(chat_id), (receiver_user_id, ephemeral_message_id)
        self._apply_edit(
            chat,
            [
                bot_message
                for bot_message in chat.bot_messages
                if (bot_message.receiver, bot_message.ephemeral_id) == target_key
            ],
            text,
            params,
        )
        return True

    def _apply_edit(self, chat, matches, text, params):
        """Replace the content of the single message in `matches` and return it; raise if missing or unchanged."""
        if not matches:
            raise BotApiError("message to edit not found")
        (bot_message,), content = matches, self._parse_content(text, params)
        if content == (bot_message.text, bot_message.entities, bot_message.buttons):
            raise BotApiError("message is not modified")
        self._enforce_rate_limits(chat, bot_message.receiver)
        bot_message.previous_texts.append(bot_message.text)
        bot_message.text, bot_message.entities, bot_message.buttons = content
        bot_message.has_link_preview = not params.get("link_preview_options", {}).get("is_disabled")
        return bot_message

    def _api_delete_message(self, chat_id, message_id):
        """Delete a message, or raise BotApiError if it does not exist."""
        if not self._get_chat(chat_id).messages.pop(message_id, None):
            raise BotApiError("message to delete not found")
        return True

    def _api_send_message_draft(self, chat_id, draft_id, text="", **params):
        """Record a streamed draft; only private chats accept one."""
        chat = self._get_chat(chat_id)
        if chat.kind != "private" or not draft_id:
            raise BotApiError("TEXTDRAFT_PEER_INVALID")
        chat.drafts.append(text and self._parse_content(text, params)[0])
        return True

    def _api_answer_callback_query(self, callback_query_id, text="", **_):
        """Record the answer to a callback query, which can be answered only once."""
        if callback_query_id in self.callback_answers or callback_query_id not in self.callback_query_times:
            raise BotApiError("query is too old and response timeout expired or query ID is invalid")
        if len(text) > 200:
            raise BotApiError("MESSAGE_TOO_LONG")
        self.callback_answers[callback_query_id] = text
        return True

    def _api_get_file(self, file_id):
        """Return the File object of `file_id`, unless it exceeds MAX_FILE_BYTES."""
        if file_id not in self.files:
            raise BotApiError("invalid file_id")
        size = self.files[file_id][1]
        if size > MAX_FILE_BYTES:
            raise BotApiError("file is too big")
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": size, "file_path": f"documents/{file_id}"}


class _BotApiHandler(QuietHandler):
    """Serves Bot API methods on POST and file downloads on GET."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        telegram = self.server.telegram
        file = telegram.files.get(self.path.removeprefix(f"/file/bot{telegram.token}/documents/"))
        self.write_response(FakeResponse(200, file[0]) if file else FakeResponse(404, b""))

    def do_POST(self):
        telegram = self.server.telegram
        token, _, method = self.path.removeprefix("/bot").partition("/")
        params = self._read_parameters()
        if (fault := telegram.inject_fault(method)) and fault is not LOST_RESPONSE:
            self.write_response(fault)
            return
        try:
            if token != telegram.token:
                raise BotApiError("Unauthorized", 401)
            status, reply = 200, {"ok": True, "result": telegram.call_method(method, params)}
        except BotApiError as error:
            status, reply = error.code, {"ok": False, "error_code": error.code, "description": str(error)}
            reply |= {"parameters": error.parameters} if error.parameters else {}
        self.write_response(DISCONNECT if fault else FakeResponse(status, reply))

    def _read_parameters(self):
        """Read a JSON, multipart or URL-encoded request body and return the method's parameters."""
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionResetError
        while self.headers.get("Transfer-Encoding") == "chunked":
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                break
        content_type = self.headers.get("Content-Type", "")
        if content_type.startswith("application/json"):
            return json.loads(body)
        fields, uploads = [], {}
        if content_type.startswith("multipart/"):
            for part in email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body).get_payload():
                name, content = part.get_param("name", header="Content-Disposition"), part.get_payload(decode=True)
                if part.get_filename():
                    uploads[name] = part.get_filename(), content
                else:
                    fields.append((name, content.decode()))
        else:
            fields = parse_qsl(body.decode())
        return {name: value if name in _STRING_FIELDS else json.loads(value) for name, value in fields} | uploads
