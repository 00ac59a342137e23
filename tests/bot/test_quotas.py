"""A bot with low quotas that is not open to all groups and receives updates by webhook."""

import json
import socket

import pytest

from tests.bot.conftest import OWNER_ID
from tests.bot.handlers.test_documents import make_attachment, wait_for_final_text
from tests.bot.process import BotProcess
from tests.chat_builders import make_export, make_export_record, write_export
from tests.fakes.telegram import FakeTelegram

FACT = "The big oven is booked every Friday"
ASK_COMMAND = "/ask When is the big oven booked?"


@pytest.fixture(scope="module")
def bot(create_database, hosted_settings):
    """Yield a webhook bot with low question quotas and a low token budget."""
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    webhook = {"PUBLIC_URL": "https://bot.invalid/", "LISTEN_PORT": port}
    limits = {"QUESTIONS_PER_PERSON": 2, "QUESTIONS_PER_GROUP": 3, "DAILY_TOKEN_BUDGET": 50_000}
    settings = hosted_settings | webhook | limits | {"OWNER_IDS": OWNER_ID}
    with FakeTelegram() as telegram, BotProcess(telegram, create_database(), **settings) as bot:
        bot.set_rate_limits(enabled=False)
        telegram.webhook_port = port
        telegram.wait_for(lambda: telegram.webhook, "the webhook")
        bot.owner = telegram.create_user("Olga", id=OWNER_ID)
        bot.join_group("The first group", bot.owner)
        yield bot


@pytest.fixture
def group(bot, ann, ben, cat):
    """Return a group of the bot's owner in which Ann has posted FACT."""
    group = bot.join_group("Bakers", bot.owner, [ann, ben, cat])
    group.post_message(ann, FACT)
    return group


def test_the_webhook_accepts_updates_only_with_its_secret(bot, telegram, group, ben):
    assert (telegram.webhook["url"], telegram.get_calls("getUpdates")) == ("https://bot.invalid/telegram", [])
    forged = json.dumps(
        {"update_id": 1, "message": group.build_message_json(99) | {"from": ben.to_json(), "text": "Forged"}}
    )
    assert [telegram.post_to_webhook(forged, secret) for secret in (None, "guess", "é")] == [403] * 3
    assert telegram.post_to_webhook("{", telegram.webhook["secret"]) == 400
    assert telegram.post_to_webhook("[" * 2**20, telegram.webhook["secret"]) == 400
    assert telegram.post_to_webhook(forged.ljust(4 * 2**20 + 1), telegram.webhook["secret"]) == 413
    assert bot.get_stored_texts(group) == [FACT]


def test_the_webhook_requests_redelivery_of_an_update_that_it_cannot_store(bot, telegram, group, ben):
    bot.wait_until_idle()
    bot.run_sql("ALTER TABLE inbox ADD CONSTRAINT refusing CHECK (false) NOT VALID")
    assert telegram.post_to_webhook('{"update_id": 2}', telegram.webhook["secret"]) == 503
    group.post_message(ben, "Sent again")
    bot.run_sql("ALTER TABLE inbox DROP CONSTRAINT refusing")
    assert bot.get_stored_texts(group) == [FACT, "Sent again"]


def test_a_strangers_group_costs_nothing_until_an_owner_approves_it(bot, telegram, ann, openai):
    group = telegram.create_group("Strangers", ann)
    group.add_bot(ann)
    approval_notice = group.wait_for_message()
    group.post_message(ann, FACT)
    assert "waiting for whoever runs me" in group.ask(ann, ASK_COMMAND).text
    assert ann.press_button(approval_notice, "Approve") == "Only whoever runs me can do that."
    assert (bot.get_stored_texts(group), openai.chat_requests) == ([], [])

    # The owner had never messaged the bot, so the approval request could not be delivered earlier.
    (_, request) = bot.collect_replies(bot.owner.chat, bot.owner, "/start")
    bot.owner.press_button(request, "Approve")
    assert "I store its messages" in group.wait_for_message().text
    group.post_message(ann, FACT)
    bot.wait_until_idle()
    assert FACT in group.ask(ann, ASK_COMMAND).text


def test_a_group_whose_join_update_was_missed_counts_as_added_by_its_creator(bot, telegram, ann, ben):
    owner_group, unapproved_group = (
        telegram.create_group("Owner's", bot.owner, [ben]),
        telegram.create_group("Stranger's", ann, [bot.owner]),
    )
    for group, sender in ((owner_group, ben), (unapproved_group, bot.owner)):
        group.add_bot(sender, notify_bot=False)
        group.post_message(sender, FACT)
    assert (bot.get_stored_texts(owner_group), bot.get_stored_texts(unapproved_group)) == ([FACT], [])
    assert "I store its messages" in owner_group.wait_for_message().text
    assert unapproved_group.wait_for_message().labels == ["Approve (bot's owner)"]


def test_a_group_that_the_operator_imported_is_served_whoever_adds_the_bot(bot, telegram, ann, tmp_path):
    group = telegram.create_group("Imported", ann)
    path = write_export(
        tmp_path / "result.json", make_export([make_export_record(900, "Ana", FACT)], id=-group.id - 10**12)
    )
    assert bot.run_cli("import", path, "--yes", "--no-wait").returncode == 0
    group.add_bot(ann)
    bot.wait_until_idle()
    assert FACT in group.ask(ann, ASK_COMMAND).text


def test_quotas_apply_per_user_and_per_group(bot, group, ben, cat):
    replies = [
        reply for asker in (ben, ben, ben, ben, cat, cat) for reply in bot.collect_replies(group, asker, ASK_COMMAND)
    ]
    assert [reply.is_public for reply in replies] == [True, True, False, False, True, False]
    assert "limit of 2 an hour" in replies[2].text
    assert "This group has reached its limit" in replies[5].text
    assert "limit of 2 an hour" in ben.ask("When is the big oven booked?").text

    bot.run_sql("UPDATE allowances SET since = since - interval '61 minutes'")
    assert group.ask(ben, ASK_COMMAND).is_public


def test_after_the_daily_budget_is_exhausted_the_bot_quotes(bot, group, ben, cat, openai):
    assert "[1]" in bot.collect_replies(group, ben, ASK_COMMAND)[0].text
    bot.run_sql("UPDATE spending SET tokens = 50000 WHERE chat = $1", bot.get_chat_key(group))
    openai.requests.clear()
    assert bot.collect_replies(group, ben, ASK_COMMAND)[0].get_entity_texts("blockquote") == [FACT]
    assert openai.chat_requests == []
    assert "budget is spent" in group.ask(bot.owner, "/status").text
    admin = bot.telegram.create_user("Ida")
    group.set_status(bot.owner, admin, "administrator")
    learn_reply = group.ask(
        admin, None, caption="/learn", **make_attachment(bot.telegram, "faq.md", b"Loaves travel by bike")
    )
    assert "budget has no room" in wait_for_final_text(bot, learn_reply)

    bot.run_sql("UPDATE spending SET day = day - 1")
    bot.run_sql("DELETE FROM allowances")
    assert "[1]" in group.ask(cat, ASK_COMMAND).text


def test_an_import_permanently_approves_a_pending_group_and_notifies_its_members(bot, telegram, ann, tmp_path):
    group = telegram.create_group("Waiting", ann)
    group.add_bot(ann)
    assert group.wait_for_message().labels == ["Approve (bot's owner)"]
    path = write_export(
        tmp_path / "result.json", make_export([make_export_record(900, "Ana", FACT)], id=-group.id - 10**12)
    )
    assert bot.run_cli("import", path, "--yes", "--no-wait").returncode == 0
    (greeting,) = [message for message in bot.collect_replies(group, ann, "First words") if message.is_public]
    assert "I store its messages" in greeting.text

    bot.collect_replies(group, ann, f"/forget https://t.me/c/{-group.id - 10**12}/900")
    assert bot.collect_replies(group, ann, "Later words") == []
    assert bot.get_stored_texts(group) == ["First words", "Later words"]
