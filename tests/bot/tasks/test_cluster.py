"""Several real bot processes on one database."""

import json
import re
import signal
import socket
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.bot.process import BotProcess, wait_until
from tests.fakes.openai import quote_first_source
from tests.fakes.telegram import FakeTelegram
from tests.fakes.telegram_text import BotApiError

FACT = "The big oven is booked every Friday"
ASK_COMMAND = "/ask When is the big oven booked?"
WAIT_FOR_LOCK_7_SQL = """
    CREATE FUNCTION wait_for_lock_7() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END $$
"""


def find_free_port():
    """Return an unused loopback port."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetch_page(port, path):
    """GET `path` from a loopback port and return the (status, body)."""
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def read_metric(bot, name, **labels):
    """Return the sum of the samples of the bot's metric `name` that match `labels`."""
    families = text_string_to_metric_families(fetch_page(bot.settings["METRICS_PORT"], "/metrics")[1])
    samples = [sample for family in families for sample in family.samples if sample.name == f"backscroll_{name}"]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def start_bots(stack, telegram, database_url, settings, options):
    """Start one bot per item of `options` and return them once each sees all the others.

    They start concurrently, which saves time and makes them race for leadership.
    """
    bots = [
        BotProcess(
            telegram,
            database_url,
            *bot_options,
            METRICS_PORT=find_free_port(),
            LISTEN_PORT=find_free_port(),
            **settings,
        )
        for bot_options in options
    ]
    for bot in bots:
        stack.enter_context(bot.run_in_background())
    for bot in bots:
        bot.wait_until_started()
    wait_until(
        lambda: all(read_metric(bot, "processes") == len(bots) for bot in bots), "the processes to discover each other"
    )
    return bots


def get_answers(group, question):
    """Return the bot's replies to `question` in `group`."""
    return [message for message in group.bot_messages if message.reply_to == question["message_id"]]


def post_edited_messages(groups, sender, count):
    """Post and immediately edit `count` messages in each group; return the edited texts.

    If an edit were processed before its message, the message would restore the old text.
    """
    for group in groups:
        with group.telegram.state_changed:
            for number in range(count):
                message = group.post_message(sender, "A draft")
                group.telegram.push_update(
                    {"edited_message": message | {"text": f"Loaf {number}", "edit_date": 2 * 10**9}}
                )
    return [f"Loaf {number}" for number in range(count)]


@pytest.fixture(scope="module")
def bot_pair(create_database, hosted_settings):
    """Yield two bot processes that share a database and a webhook."""
    settings = hosted_settings | {"OPEN_TO_ALL": 1, "PUBLIC_URL": "https://bot.invalid", "LOG_FORMAT": "json"}
    with ExitStack() as stack:
        telegram = stack.enter_context(FakeTelegram())
        bots = start_bots(stack, telegram, create_database(), settings | {"QUESTIONS_PER_PERSON": 8}, [(), ()])
        telegram.webhook_port = int(bots[0].settings["LISTEN_PORT"])
        yield bots


@pytest.fixture
def bot(bot_pair, openai):
    """Return the first process of the pair."""
    return bot_pair[0]


def test_either_process_receives_updates_and_both_process_them(bot_pair, bot, telegram, ann):
    groups = [bot.join_group(f"Group {number}", ann) for number in range(2)]
    for receiver in bot_pair:
        telegram.webhook_port, initial_count = (
            int(receiver.settings["LISTEN_PORT"]),
            read_metric(receiver, "updates_total"),
        )
        expected_texts = post_edited_messages(groups, ann, 5)
        assert [bot.get_stored_texts(group)[-5:] for group in groups] == [expected_texts, expected_texts]
        assert read_metric(receiver, "updates_total") > initial_count
    assert all(read_metric(process, "updates_total", outcome="sorted") for process in bot_pair)
    assert len(telegram.get_calls("setWebhook")) == 1


def test_a_locked_chat_occupies_one_process_and_blocks_no_other_chat(bot_pair, bot, telegram, group, ann):
    other_group = bot.join_group("Other", ann)
    bot.run_sql("SELECT pg_advisory_lock(1, $1)", bot.get_chat_key(group))
    for number, receiver in enumerate(bot_pair * 2):
        telegram.webhook_port = int(receiver.settings["LISTEN_PORT"])
        group.post_message(ann, f"Loaf {number}")
        assert other_group.ask(ann, "/help").text
    waiting_writers = bot.run_sql(
        "SELECT count(*) FROM pg_locks WHERE (classid, objid) = (1, $1) AND NOT granted", bot.get_chat_key(group)
    )
    bot.run_sql("SELECT pg_advisory_unlock(1, $1)", bot.get_chat_key(group))
    assert waiting_writers == [(1,)]
    assert bot.get_stored_texts(group) == [f"Loaf {number}" for number in range(4)]


def test_questions_are_distributed_and_sent_within_one_shared_rate_limit(bot_pair, bot, telegram, group, ann):
    group.post_message(ann, FACT)
    bot.wait_until_idle()
    initial_counts = [read_metric(process, "tasks_total", task="converse") for process in bot_pair]
    with telegram.state_changed:
        questions = [group.post_message(telegram.create_user(f"Asker {number}"), ASK_COMMAND) for number in range(8)]
    bot.wait_until_idle()
    assert [len(get_answers(group, question)) for question in questions] == [1] * 8
    assert all(
        read_metric(process, "tasks_total", task="converse") > count
        for process, count in zip(bot_pair, initial_counts, strict=True)
    )
    assert not [rejected_call for rejected_call in telegram.rejected_calls if "retry after" in rejected_call[2]]


def test_one_users_questions_are_answered_in_order_and_share_one_quota(bot_pair, bot, telegram, group, ben):
    bot.run_sql("INSERT INTO allowances VALUES ('person', $1, now(), 5)", ben.id)
    with telegram.state_changed:
        questions = [group.post_message(ben, ASK_COMMAND)["message_id"] for _ in range(4)]
    bot.wait_until_idle()
    *answers, quota_notice = group.take_unread()
    assert [answer.reply_to for answer in answers] == questions[:3]
    assert "8" in quota_notice.text and not quota_notice.is_public


def test_a_digest_is_posted_once(bot, group, ann, ben):
    group.post_message(
        ben, "Thanks, that helps a lot", reply_to=group.post_message(ann, FACT, age_seconds=60), age_seconds=30
    )
    bot.wait_until_idle()
    last_inbox_id = bot.run_sql("SELECT last_value FROM inbox_id_seq")[0][0]
    bot.run_sql("UPDATE groups SET digest_days = 1, digest_due = now() WHERE chat = $1", bot.get_chat_key(group))
    assert "oven" in group.wait_for_message().text
    bot.wait_until_idle()
    assert not group.take_unread()
    assert bot.run_sql("SELECT last_value FROM inbox_id_seq") == [(last_inbox_id + 1,)]


def test_a_sent_reply_is_not_resent_when_its_task_is_retried(bot, telegram, group, ann):
    group.post_message(ann, FACT)
    bot.run_sql("CREATE SEQUENCE failures")
    bot.run_sql("""
        CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('failures') = 1 THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF; RETURN NEW;
        END $$
    """)
    bot.run_sql(
        "CREATE TRIGGER failing BEFORE UPDATE OF replies ON exchanges FOR EACH ROW EXECUTE FUNCTION fail_once()"
    )
    (answer,) = bot.collect_replies(group, ann, ASK_COMMAND)
    assert FACT in answer.text
    assert bot.run_sql("SELECT last_value FROM failures") == [(2,)]


def test_metrics_count_events_and_contain_no_user_data(bot_pair, bot, telegram, group, ann):
    group.post_message(ann, FACT)
    telegram.fail_calls("sendMessage", BotApiError("Bad Gateway", 502))
    bot.collect_replies(group, ann, ASK_COMMAND)
    bot.run_sql("INSERT INTO inbox (room, raw, stage, received_at) VALUES (1, '', 2, now() - interval '1 hour')")

    assert (
        sum(read_metric(process, "provider_errors_total", provider="telegram", kind="server") for process in bot_pair)
        == 1
    )
    for stage in ("index", "send"):
        assert sum(read_metric(process, "stage_seconds_count", stage=stage) for process in bot_pair) > 0
    assert read_metric(bot, "queue_depth", queue="held") == 1
    assert read_metric(bot, "queue_age_seconds", queue="held") >= 3600
    metrics_text = "".join(fetch_page(process.settings["METRICS_PORT"], "/metrics")[1] for process in bot_pair)
    assert not re.search(f"Bakers|Ann|oven|{group.id}|{telegram.token}", metrics_text)


def test_health_and_metrics_are_not_on_the_public_port(bot):
    assert fetch_page(bot.settings["METRICS_PORT"], "/healthz") == (200, "ok\n")
    assert [fetch_page(bot.settings["LISTEN_PORT"], path)[0] for path in ("/", "/metrics", "/healthz")] == [
        200,
        404,
        404,
    ]


def test_the_log_is_json_without_secrets_or_text(bot_pair, bot, telegram, group, ann):
    bot.collect_replies(group, ann, ASK_COMMAND)
    with socket.create_connection(("127.0.0.1", bot.settings["LISTEN_PORT"])) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\n{FACT} {telegram.token}\r\n\r\n".encode())
        assert b"400" in connection.recv(100)
    log = "".join(process.log for process in bot_pair)
    events = [json.loads(line) for line in log.splitlines()]
    assert f"Chat {group.id}: served." in [event["message"] for event in events]
    assert "oven" not in log and telegram.token not in log


def test_a_different_bot_cannot_use_the_same_database(bot, telegram, monkeypatch):
    monkeypatch.setitem(telegram.bot, "id", 4343)
    result = bot.run_cli("run", METRICS_PORT="")
    assert result.returncode == 1
    assert "@backscroll_bot is running on this database" in result.stderr


class BlockingReply:
    """A fake LLM reply function that sets `reached` on its first request and blocks it until `released` is set."""

    def __init__(self, openai):
        self.reached, self.released = threading.Event(), threading.Event()
        openai.reply = self

    def __call__(self, request):
        if not self.reached.is_set():
            self.reached.set()
            self.released.wait(120)
        return quote_first_source(request)


def test_polling_and_tasks_fail_over_after_a_freeze_an_outage_a_kill_and_a_shutdown(
    database_url, hosted_settings, openai
):
    def ask_and_block():
        blocking_reply = BlockingReply(openai)
        stack.callback(blocking_reply.released.set)
        questions.append(group.post_message(telegram.create_user("Asker"), ASK_COMMAND))
        assert blocking_reply.reached.wait(60)
        return blocking_reply

    def has_one_answer_per_question():
        first.wait_until_idle()
        return [len(get_answers(group, question)) for question in questions] == [1] * len(questions)

    with ExitStack() as stack:
        telegram = stack.enter_context(FakeTelegram())
        ann, questions = telegram.create_user("Ann"), []
        first = stack.enter_context(
            BotProcess(telegram, database_url, **hosted_settings, OPEN_TO_ALL=1, METRICS_PORT=find_free_port())
        )
        group = first.join_group("Bakers", ann)
        group.post_message(ann, FACT)
        ((process_name,),) = first.run_sql("SELECT name FROM processes")

        # SIGSTOP while generating an answer and acquiring the chat's writer lock.
        blocking_reply = ask_and_block()
        first.run_sql("SELECT pg_advisory_lock(1, $1)", first.get_chat_key(group))
        group.post_message(ann, "Said before the freeze")
        wait_until(lambda: first.run_sql("SELECT FROM pg_locks WHERE NOT granted"), "the bot to block on the chat lock")
        first.process.send_signal(signal.SIGSTOP)
        first.run_sql("SELECT pg_advisory_unlock(1, $1)", first.get_chat_key(group))
        first.run_sql("INSERT INTO inbox (room, raw, stage, received_at) VALUES (1, '', 3, now() - interval '8 days')")
        first.run_sql("INSERT INTO seen_updates VALUES ('old', now() - interval '3 days')")
        second, worker = (
            stack.enter_context(
                BotProcess(telegram, database_url, *options, **hosted_settings, OPEN_TO_ALL=1).run_in_background()
            )
            for options in ([], ["--worker"])
        )
        for bot in (second, worker):
            bot.wait_until_started()
        first.run_sql("UPDATE processes SET seen_at = seen_at - interval '1 minute' WHERE name = $1", process_name)
        group.post_message(ann, "Said during the freeze")
        assert has_one_answer_per_question()
        expired_rows_query = "SELECT FROM inbox WHERE room = 1 UNION SELECT FROM seen_updates WHERE digest = 'old'"
        wait_until(lambda: not first.run_sql(expired_rows_query), "the scheduler to fail over")
        blocking_reply.released.set()
        first.process.send_signal(signal.SIGCONT)
        wait_until(lambda: "(processes: 3)" in first.log, "the bot to rejoin the cluster")
        assert has_one_answer_per_question()

        # Terminate every connection, as a Postgres restart does.
        first.run_sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN processes ON name = application_name "
            "WHERE datname = current_database()"
        )
        group.post_message(ann, "Said after the outage")
        assert has_one_answer_per_question()

        # SIGKILL after sending an answer, before its task completes.
        first.run_sql(WAIT_FOR_LOCK_7_SQL)
        first.run_sql("CREATE TRIGGER waiting BEFORE UPDATE OF replies ON exchanges EXECUTE FUNCTION wait_for_lock_7()")
        first.run_sql("SELECT pg_advisory_lock(7)")
        first.process.send_signal(signal.SIGSTOP)
        questions.append(group.post_message(ann, ASK_COMMAND))
        wait_until(lambda: first.run_sql("SELECT FROM inbox WHERE receipts IS NOT NULL"), "the answer")
        second.kill()
        worker.kill()
        first.process.send_signal(signal.SIGCONT)
        first.run_sql("SELECT pg_advisory_unlock(7)")
        group.post_message(ann, "Said after the kill")
        assert has_one_answer_per_question()

        # SIGTERM while generating an answer, which the process must finish.
        blocking_reply = ask_and_block()
        first.process.send_signal(signal.SIGTERM)
        wait_until(lambda: fetch_page(first.settings["METRICS_PORT"], "/healthz") == (503, "stopping\n"), "shutdown")
        blocking_reply.released.set()
        assert first.process.wait(60) == 0
        assert len(get_answers(group, questions[-1])) == 1
        assert not first.run_sql("SELECT FROM processes") and not first.run_sql("SELECT FROM inbox")

        stored_texts = [
            text for (text,) in first.run_sql("SELECT text FROM messages WHERE text LIKE 'Said%' ORDER BY id")
        ]
        assert stored_texts == [
            "Said before the freeze",
            "Said during the freeze",
            "Said after the outage",
            "Said after the kill",
        ]
        assert "is listening" not in worker.log
        assert "Traceback" not in first.log + second.log + worker.log
