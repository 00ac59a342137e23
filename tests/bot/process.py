"""Runs `backscroll run` as a subprocess against the fake servers."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import asyncpg

BACKSCROLL_EXECUTABLE = str(Path(sys.executable).with_name("backscroll"))
_SKIP_ROW_FUNCTION_SQL = (
    "CREATE OR REPLACE FUNCTION skip_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'"
)


def wait_until(condition, description, timeout=60):
    """Poll `condition` and return its first truthy result; fail with `description` after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.01)
    return result


def find_error_lines(log):
    """Return the lines of a text-format `log` that have level ERROR or above, or a traceback."""
    return [line for line in log.splitlines() if re.search(r"^\S+ (ERROR|CRITICAL) |Traceback", line)]


class BotProcess:
    """A bot subprocess, with access to its log and database. As a context manager, starts and kills it."""

    def __init__(self, telegram, database_url, *options, **settings):
        self.telegram, self.options = telegram, options
        self.settings = {"BOT_TOKEN": telegram.token, "TELEGRAM_API_URL": telegram.url, "DATABASE_URL": database_url}
        self.settings |= {name: str(value) for name, value in settings.items()}

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self.run_in_background())
            self.wait_until_started()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._exit_stack.close()

    @contextmanager
    def run_in_background(self):
        """Start the bot without waiting, so that several can start concurrently; kill it on exit."""
        with (
            tempfile.NamedTemporaryFile() as self._log,
            tempfile.NamedTemporaryFile() as self._stdout,
            closing(asyncio.new_event_loop()) as self._loop,
        ):
            self._connection = self._loop.run_until_complete(asyncpg.connect(self.settings["DATABASE_URL"]))
            self.start(wait=False)
            try:
                yield self
            finally:
                self.kill()
                self._loop.run_until_complete(self._connection.close())

    @property
    def log(self):
        return Path(self._log.name).read_text()

    @property
    def claim_commands(self):
        """The /start command of each ownership link that the bot has printed."""
        return [f"/start {code}" for code in re.findall(r"\?start=(\S+)", Path(self._stdout.name).read_text())]

    def start(self, *, wait=True):
        """Spawn the process and, if `wait` is true, block until it has started."""
        self._counts_at_start = self._count_receiver_calls(), len(self.log)
        command = [BACKSCROLL_EXECUTABLE, "run", *self.options]
        self.process = subprocess.Popen(command, env=os.environ | self.settings, stdout=self._stdout, stderr=self._log)
        if wait:
            self.wait_until_started()

    def wait_until_started(self):
        """Block until the bot receives updates, or has joined a process that does."""
        initial_call_count, log_offset = self._counts_at_start

        def has_started():
            new_log = self.log[log_offset:]
            return "another process receives updates" in new_log or (
                "is listening" in new_log and self._count_receiver_calls() > initial_call_count
            )

        # The first start may download the local models.
        wait_until(lambda: has_started() or self.process.poll() is not None, "the bot to start", 600)
        assert self.process.poll() is None, self.log

    def _count_receiver_calls(self):
        """Return the number of getUpdates and setWebhook calls so far."""
        return len(self.telegram.get_calls("getUpdates") + self.telegram.get_calls("setWebhook"))

    def kill(self):
        """Kill the process and wait for it to exit."""
        self.process.kill()
        self.process.wait()

    def set_rate_limits(self, *, enabled):
        """Switch the send rate limits of both the bot and the fake Telegram server. They are enabled at first.

        A test sends much faster than a user, and would spend most of its time in the rate limiter. The bot has no
        setting for this, so a trigger keeps its send log empty. A retry_after applies either way.
        """
        self.telegram.enforces_rate_limits = enabled
        if enabled:
            self.run_sql("DROP TRIGGER IF EXISTS skipping ON sends")
        else:
            self.run_sql(_SKIP_ROW_FUNCTION_SQL)
            self.run_sql("CREATE TRIGGER skipping BEFORE INSERT ON sends FOR EACH ROW EXECUTE FUNCTION skip_row()")

    def run_cli(self, *arguments, input="", **settings):
        """Run a CLI command with the bot's settings, overridden by `settings`, and return the CompletedProcess."""
        environment = os.environ | self.settings | settings
        command = [BACKSCROLL_EXECUTABLE, *map(str, arguments)]
        return subprocess.run(command, env=environment, input=input, capture_output=True, text=True, timeout=120)

    def run_sql(self, query, *parameters):
        """Run `query` on the bot's database and return the rows as tuples."""
        return [tuple(row) for row in self._loop.run_until_complete(self._connection.fetch(query, *parameters))]

    def wait_until_idle(self):
        """Block until every update so far has been processed."""
        pending_query = "SELECT FROM inbox WHERE stage IN (0, 1) LIMIT 1"
        wait_until(lambda: not self.telegram.pending_updates and not self.run_sql(pending_query), "the inbox to empty")

    def get_chat_key(self, chat):
        """Return the database key of `chat`."""
        return self.run_sql("SELECT chat FROM chat_aliases WHERE telegram_id = $1", chat.id)[0][0]

    def get_stored_texts(self, chat):
        """Wait until idle, then return the texts of the stored messages of `chat` in order, including hidden ones."""
        self.wait_until_idle()
        query = "SELECT text FROM messages JOIN chat_aliases USING (chat) WHERE telegram_id = $1 ORDER BY sent_at, id"
        return [text for (text,) in self.run_sql(query, chat.id)]

    def find_tables_containing(self, text):
        """Wait until idle, then return the names of the tables with a row that contains `text`.

        Skips the tables that keep ids for a few minutes for rate limiting or work distribution.
        """
        self.wait_until_idle()
        table_filter = "schemaname = 'public' AND tablename NOT IN ('sends', 'flood_waits', 'sorting')"
        tables = [name for (name,) in self.run_sql(f"SELECT tablename FROM pg_tables WHERE {table_filter}")]
        return [
            name for name in tables if self.run_sql(f"SELECT FROM {name} t WHERE CAST(t AS text) ILIKE $1", f"%{text}%")
        ]

    def join_group(self, title, admin, members=(), *, as_admin=True, **options):
        """Create a group, add the bot, mark its greeting read and return the group."""
        group = self.telegram.create_group(title, admin, members, **options)
        group.add_bot(admin, admin=as_admin)
        self.wait_until_idle()
        group.take_unread()
        admin.chat.take_unread()
        return group

    def collect_replies(self, chat, sender, text, **options):
        """Post `text` as `sender` and return every message that the bot sends to `chat` in response."""
        self.wait_until_idle()
        chat.take_unread()
        chat.post_message(sender, text, **options)
        self.wait_until_idle()
        return chat.take_unread()
