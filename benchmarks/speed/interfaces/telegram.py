"""Times the bot's commands from update to reply. Commands come from new users, to avoid rate limits."""

from collections.abc import Callable

from benchmarks.speed.interfaces.timing import InterfaceWorkload, OperationTimer
from tests.bot.process import BotProcess
from tests.fakes.telegram_chats import BotMessage, FakeChat, FakeUser

_TARGET_MEMBER_MESSAGE_COUNT = 40
_OLD_MESSAGE_SQL = """
    SELECT id, CAST(extract(epoch FROM sent_at) AS bigint), sender_id, sender_name, text FROM messages
    WHERE chat = $1 AND id > 2000 AND sender_id > 0 AND length(text) > 50 ORDER BY id LIMIT 1
"""
_MEMBERS_SQL = """
    SELECT sender_id, min(sender_name) FROM messages WHERE chat = $1 AND sender_id > 0
    GROUP BY sender_id ORDER BY abs(count(*) - $2), sender_id LIMIT $3
"""


class TelegramBenchmark:
    """Times the bot's commands and buttons in one group."""

    def __init__(self, bot: BotProcess, group: FakeChat, workload: InterfaceWorkload, timer: OperationTimer) -> None:
        self._bot, self._group, self._workload, self._timer = bot, group, workload, timer
        # Members with a similar message count in both chats, so that erasure times are comparable.
        self._members = bot.run_sql(
            _MEMBERS_SQL, bot.get_chat_key(group), _TARGET_MEMBER_MESSAGE_COUNT, 2 * len(workload.questions)
        )

    def run_round(self, question: str) -> None:
        """Time every operation once, using `question`."""
        self._time_reads(question)
        self._time_writes(question)
        self._time_erasure()

    def _time_reads(self, question: str) -> None:
        """Time the read-only commands."""
        self._time_command("/ask", question, lambda reply: reply.links or "no answer" in reply.text)
        reader = self._create_admin()
        page = self._time_command("/search", self._workload.search_term, lambda reply: reply.links, reader)
        self._time_button("/search, next page", reader, page, "Next", "2/")
        self._time_command("/summary", self._workload.day, lambda reply: reply.links)
        self._time_command(
            "/summary", "", lambda reply: "missed" in reply.text or reply.links, operation="/summary, no period"
        )
        self._time_command("/who", question)
        for command in ("/memory", "/status", "/settings", "/docs"):
            self._time_command(command)

    def _time_writes(self, question: str) -> None:
        """Time a new message, /remember, and the edit and /forget of an old message."""
        bot, group = self._bot, self._group
        with self._timer.measure("a new message"):
            group.post_message(self._create_admin(), f"I wonder too. {question}")
            bot.wait_until_idle()
        self._time_command("/remember", f"I live in Lima{group.last_message_id}")
        ((message_id, date, sender, name, text),) = bot.run_sql(_OLD_MESSAGE_SQL, bot.get_chat_key(group))
        old_message = group.build_message_json(message_id) | {
            "date": date,
            "from": self._create_admin(name, sender).to_json(),
        }
        stored_text_query = "SELECT text FROM messages WHERE chat = $1 AND id = $2", bot.get_chat_key(group), message_id
        with self._timer.measure("editing an old message"):
            group.edit_message(old_message, f"{text} (corrected)")
            bot.wait_until_idle()
            assert bot.run_sql(*stored_text_query)[0][0].endswith("(corrected)")
        self._time_command(
            "/forget",
            group.get_link(old_message),
            lambda _: not bot.run_sql(*stored_text_query),
            operation="/forget an old message",
        )

    def _time_erasure(self) -> None:
        """Time /mydata, /optout and /forgetme, using two existing members."""
        opted_out_user, erased_user = (
            self._create_admin(name, id) for id, name in (self._members.pop(), self._members.pop())
        )
        self._time_command("/mydata", "", lambda reply: "private" in reply.text, erased_user)
        self._time_button(
            "/optout, confirmed",
            opted_out_user,
            self._time_command("/optout", user=opted_out_user),
            "Opt out",
            "erased",
        )
        confirmation = self._time_command("/forgetme", user=erased_user)
        self._time_button("/forgetme, confirmed", erased_user, confirmation, "Erase everything", "is erased")

    def _create_admin(self, name: str = "Ann", id: int | None = None) -> FakeUser:
        """Return a new group admin who has started the private chat with the bot."""
        user = self._bot.telegram.create_user(name, id=id)
        self._group.statuses[user.id] = "administrator"
        user.chat.messages[0] = {}
        return user

    def _time_command(
        self,
        command: str,
        arguments: str = "",
        is_expected: Callable[[BotMessage], object] = lambda reply: True,
        user: FakeUser | None = None,
        operation: str | None = None,
    ) -> BotMessage | None:
        """Time `command` under the name `operation` (default: `command`) and return the reply, or None if none came."""
        reply, log_offset = None, len(self._bot.log)
        with self._timer.measure(operation or command):
            reply = self._group.ask(user or self._create_admin(), f"{command} {arguments}".strip())
            assert is_expected(reply) and "failed" not in self._bot.log[log_offset:], reply.text
        self._bot.wait_until_idle()
        return reply

    def _time_button(
        self, operation: str, user: FakeUser, message: BotMessage | None, label: str, expected: str
    ) -> None:
        """Time pressing the button `label`, and check that `message` then contains `expected`."""
        with self._timer.measure(operation):
            user.press_button(message, label)
            assert expected in message.text, message.text
        self._bot.wait_until_idle()
