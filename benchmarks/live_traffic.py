"""Replays real messages and questions to running bots through the fake Bot API server."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.speed.exports import JsonRecord, read_messages
from tests.bot.process import BotProcess, wait_until
from tests.fakes.telegram_chats import FakeChat, FakeUser

_POLL_INTERVAL_SECONDS = 0.05
_LATEST_MESSAGE_IDS_SQL = """
    SELECT telegram_id, (SELECT coalesce(max(id), 0) FROM messages WHERE chat = key) FROM chats
    WHERE telegram_id = ANY($1)
"""


def read_text_messages(export: Path) -> list[JsonRecord]:
    """Return the user messages of `export` with plain text, excluding commands, which the bot would answer."""
    messages = []
    for message in read_messages(export):
        parts = message.get("text", "")
        text = (
            parts
            if isinstance(parts, str)
            else "".join(part if isinstance(part, str) else part["text"] for part in parts)
        )
        if message["type"] == "message" and text and not text.startswith("/"):
            fields = {name: message.get(name) for name in ("id", "from", "from_id", "reply_to_message_id")}
            messages.append(fields | {"text": text})
    return messages


class TrafficGenerator:
    """Groups that each replay a segment of a real chat, with its senders and replies."""

    def __init__(self, bot: BotProcess, messages: Sequence[JsonRecord], group_count: int) -> None:
        self._bot, telegram = bot, bot.telegram
        self.groups = []
        for index in range(group_count):
            admin = telegram.create_user("Admin")
            self.groups.append(telegram.create_group(f"Group {index}", admin))
            self.groups[-1].add_bot(admin)
        bot.wait_until_idle()
        starts = (index * len(messages) // group_count for index in range(group_count))
        self._message_streams = [itertools.chain(messages[start:], itertools.cycle(messages)) for start in starts]
        self._round_robin = itertools.cycle(zip(self.groups, self._message_streams, strict=True))
        self._users: dict[str, FakeUser] = {}
        self._posted_messages: dict[tuple[int, int], JsonRecord] = {}
        self.message_count = 0

    def post_next_message(self, *, age_seconds: int = 0) -> tuple[FakeChat, int]:
        """Post the next group's next message, backdated by `age_seconds`; return the group and the message id."""
        group, stream = next(self._round_robin)
        message = next(stream)
        if message["from_id"] not in self._users:
            self._users[message["from_id"]] = self._bot.telegram.create_user(message["from"] or "Deleted")
        parent = self._posted_messages.get((group.id, message["reply_to_message_id"]))
        posted = group.post_message(
            self._users[message["from_id"]], message["text"], reply_to=parent, age_seconds=age_seconds
        )
        self._posted_messages[group.id, message["id"]] = posted
        self.message_count += 1
        return group, posted["message_id"]

    @contextmanager
    def post_in_background(self, rate: int) -> Iterator[dict[int, deque[tuple[int, float]]]]:
        """Post `rate` messages per second from a thread; yield each group's queue of (message id, scheduled time).

        Delays are measured from the scheduled time, so a lagging sender counts against the bot.
        """
        sent: dict[int, deque[tuple[int, float]]] = {group.id: deque() for group in self.groups}
        stop_event, start = threading.Event(), time.monotonic()

        def post_messages() -> None:
            for scheduled_at in itertools.count(start, 1 / rate):
                if stop_event.wait(max(0, scheduled_at - time.monotonic())):
                    return
                group, message_id = self.post_next_message()
                sent[group.id].append((message_id, scheduled_at))

        (thread := threading.Thread(target=post_messages)).start()
        try:
            yield sent
        finally:
            stop_event.set()
            thread.join()

    def measure_indexing_delays(self, rate: int, duration: float) -> list[float]:
        """Post `rate` messages per second for `duration` seconds; return each one's delay until it is searchable.

        A message and its passage are committed together, so polling the messages is enough.
        """
        delays = []

        def poll_stored_messages() -> bool:
            """Record the delays of newly stored messages and return whether none is pending."""
            time.sleep(_POLL_INTERVAL_SECONDS)
            for telegram_chat_id, latest_id in self._bot.run_sql(_LATEST_MESSAGE_IDS_SQL, list(sent)):
                while sent[telegram_chat_id] and sent[telegram_chat_id][0][0] <= latest_id:
                    delays.append(time.monotonic() - sent[telegram_chat_id].popleft()[1])
            return not any(sent.values())

        with self.post_in_background(rate) as sent:
            deadline = time.monotonic() + duration
            while time.monotonic() < deadline:
                poll_stored_messages()
        wait_until(poll_stored_messages, "the last messages")
        return delays


def time_question(bot: BotProcess, group: FakeChat, question: str) -> float:
    """Return the seconds until `question` is answered.

    A new member asks in private, so no rate limit or quota applies.
    """
    asker = bot.telegram.create_user("Asker")
    group.statuses[asker.id] = "member"
    bot.run_sql("DELETE FROM allowances")
    bot.run_sql("INSERT INTO visitors VALUES ($1, $2)", bot.get_chat_key(group), asker.id)
    start = time.monotonic()
    reply = asker.ask(question)
    seconds = time.monotonic() - start
    if not bot.run_sql("SELECT FROM exchanges WHERE asker = $1", asker.id):
        raise RuntimeError(f"The bot replied without searching: {reply.text}")
    return seconds
