"""No update is lost, and a failing update blocks no other."""

import random
import signal
import threading

import pytest

from tests.bot.process import BotProcess, wait_until
from tests.fakes.openai import quote_first_source
from tests.fakes.telegram import FakeTelegram
from tests.fakes.telegram_text import BotApiError

FACT = "The big oven is booked every Friday"


def test_an_unparsable_update_is_dead_lettered_with_its_text_indexed(bot, telegram, group, ann, ben, cat):
    with telegram.state_changed:
        group.post_message(ben, "Before")
        group.post_message(cat, FACT, entities="not a list", reply_to_message=7)
        telegram.push_update({"message": {"chat": group.to_json(), "text": {"no": "message id"}}})
        telegram.push_update({"message": "not even an object"})
        group.post_message(ben, "Null \0 and half a pair \ud83d", date=2_000_000_000)
    assert bot.get_stored_texts(group) == ["Before", FACT, "Null  and half a pair ?"]
    assert FACT in group.ask(ben, "/ask When is the big oven booked?", poll=3).text
    assert "Set aside after an error: 3." in group.ask(ann, "/status").text
    assert "oven" not in bot.log


def test_an_update_that_cannot_be_stored_as_a_message_blocks_no_other(bot, telegram, group, ben):
    bot.run_sql("ALTER TABLE messages ADD CONSTRAINT refusing CHECK (text <> 'Poisonous') NOT VALID")
    with telegram.state_changed:
        for text in ("Before", "Poisonous", "After"):
            group.post_message(ben, text)
    assert bot.get_stored_texts(group) == ["Before", "After"]
    bot.run_sql("ALTER TABLE messages DROP CONSTRAINT refusing")
    assert bot.find_tables_containing("Poisonous") == ["inbox"]
    assert "Poisonous" not in bot.log


def test_an_update_is_not_acknowledged_while_it_cannot_be_stored(bot, telegram, group, ben):
    bot.run_sql("ALTER TABLE inbox ADD CONSTRAINT refusing CHECK (false) NOT VALID")
    failure_count = bot.log.count("No updates")
    group.post_message(ben, FACT)
    wait_until(lambda: bot.log.count("No updates") > failure_count + 1, "two polls")
    assert len(telegram.pending_updates) == 1
    bot.run_sql("ALTER TABLE inbox DROP CONSTRAINT refusing")
    assert bot.get_stored_texts(group) == [FACT]


def test_a_redelivered_update_is_answered_once(bot, telegram, group, ben):
    with telegram.state_changed:
        group.post_message(ben, "/ask Who repairs bicycles?")
        update = telegram.pending_updates[-1]
    bot.wait_until_idle()
    with telegram.state_changed:
        telegram.pending_updates.append(update)
        telegram.state_changed.notify_all()
    bot.wait_until_idle()
    assert len(group.take_unread()) == 1


def test_polling_continues_after_a_second_poller_and_after_update_ids_restart(bot, telegram, group, ben):
    with pytest.raises(BotApiError, match="terminated by other getUpdates"):
        telegram.call_method("getUpdates", {"timeout": 30})
    assert "another program is using this BOT_TOKEN" in bot.log
    telegram.restart_update_ids(10)
    group.post_message(ben, FACT)
    assert bot.get_stored_texts(group) == [FACT]


def test_after_kills_every_message_is_stored_once_and_every_question_is_answered(database_url, hosted_settings, openai):
    rng, generation_started = random.Random(4), threading.Event()

    def block_until_killed(request):
        generation_started.set()
        bot.process.wait()
        return quote_first_source(request)

    with FakeTelegram() as telegram, BotProcess(telegram, database_url, **hosted_settings, OPEN_TO_ALL=1) as bot:
        ann = telegram.create_user("Ann")
        groups = [bot.join_group(f"Group {number}", ann) for number in range(4)]
        expected_texts, questions = {group: [] for group in groups}, []

        def post_messages(count):
            for _ in range(count):
                group = rng.choice(groups)
                expected_texts[group].append(
                    group.post_message(ann, f"Loaf {rng.getrandbits(40)} is in the oven")["text"]
                )
                if rng.random() < 0.012:
                    questions.append((group, group.post_message(ann, "/ask Which loaf is in the oven?")))
                    expected_texts[group].append(questions[-1][1]["text"])

        # Kill while updates are being fetched and processed.
        post_messages(400)
        telegram.wait_for(lambda: len(telegram.pending_updates) <= 300, "some updates to be acknowledged")
        bot.kill()
        post_messages(100)
        # Kill while an answer is being generated.
        openai.reply = block_until_killed
        bot.start()
        assert generation_started.wait(60)
        bot.kill()
        openai.reply = quote_first_source
        post_messages(100)
        bot.start()

        assert {group: bot.get_stored_texts(group) for group in groups} == expected_texts
        assert len(questions) > 4
        assert all(
            question["message_id"] in [message.reply_to for message in group.bot_messages]
            for group, question in questions
        )

        bot.process.send_signal(signal.SIGTERM)
        assert bot.process.wait(30) == 0
        assert "Traceback" not in bot.log
        assert telegram.token not in bot.log


@pytest.mark.parametrize(
    ("settings", "expected_error"),
    [
        ({"BOT_TOKEN": ""}, "@BotFather"),
        ({"BOT_TOKEN": "4242:wrong"}, "does not accept BOT_TOKEN"),
        ({"PUBLIC_URL": "http://127.0.0.1"}, "https://"),
    ],
)
def test_a_startup_error_is_one_line_with_the_cause(bot, settings, expected_error):
    result = bot.run_cli("run", **settings)
    assert result.returncode == 1
    assert expected_error in result.stderr and len(result.stderr.splitlines()) == 1
