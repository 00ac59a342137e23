"""Detecting deleted messages by probing Telegram, and rechecking them before erasure."""

import json

import pytest

from tests.bot.process import wait_until
from tests.chat_builders import make_export, write_export
from tests.fakes.telegram_text import BotApiError

FACT = "The big oven is booked every Friday"
ASK_COMMAND = "/ask When is the big oven booked?"
NOT_FOUND = BotApiError("message to react not found")
DAY_SECONDS = 86400


def post_fact(group, author, other_user):
    """Post FACT between two unrelated messages, and return it."""
    group.post_message(other_user, "Rye flour arrives on Monday", age_seconds=3 * DAY_SECONDS)
    fact = group.post_message(author, FACT, age_seconds=2 * DAY_SECONDS)
    group.post_message(other_user, "Somebody left an apron here", age_seconds=DAY_SECONDS)
    return fact


def count_hidden_messages(bot, group):
    """Return the number of hidden messages in `group`."""
    return bot.run_sql("SELECT count(*) FROM messages WHERE chat = $1 AND hidden <> 0", bot.get_chat_key(group))[0][0]


def run_recheck(bot, group, days_since_confirmation):
    """Make the group's deletion marks due, and wait until the bot has rechecked them."""
    chat_key = bot.get_chat_key(group)
    update_sql = (
        "UPDATE deletion_marks SET due_at = now(), confirmed_at = now() - $2 * interval '1 day' WHERE chat = $1"
    )
    assert bot.run_sql(f"{update_sql} RETURNING message", chat_key, days_since_confirmation)
    due_query = "SELECT FROM deletion_marks WHERE chat = $1 AND due_at <= now()"
    wait_until(lambda: not bot.run_sql(due_query, chat_key), "the recheck")


def import_history(bot, group, messages, directory):
    """Write the Bot API `messages` as an export of `group` in `directory`, and import it."""
    records = [
        {
            "id": message["message_id"],
            "type": "message",
            "date_unixtime": str(message["date"]),
            "from": message["from"]["first_name"],
            "from_id": f"user{message['from']['id']}",
            "text": message["text"],
        }
        for message in messages
    ]
    path = write_export(directory / "result.json", make_export(records, group.title, id=-group.id - 10**12))
    assert bot.run_cli("import", path, "--yes").returncode == 0


@pytest.mark.parametrize("is_cached", [True, False])
def test_a_message_deleted_right_after_being_cited_is_not_quoted_again(bot, group, ann, ben, cat, is_cached):
    fact = post_fact(group, cat, ann)
    assert FACT in group.ask(ben, ASK_COMMAND).text
    group.delete_message(fact)
    if not is_cached:
        group.cached_ids.clear()
    assert FACT not in group.ask(ben, ASK_COMMAND).text
    assert count_hidden_messages(bot, group) == 1


def test_consecutive_deleted_messages_are_not_mistaken_for_an_invisible_period(bot, group, ann, ben, cat):
    group.post_message(ann, "Rye flour arrives on Monday", age_seconds=DAY_SECONDS)
    for number in range(7):
        group.delete_message(group.post_message(cat, f"{FACT} by Ignatius {number}", age_seconds=(8 - number) * 1000))
    bot.wait_until_idle()
    group.cached_ids.clear()
    assert "Ignatius" not in group.ask(ben, ASK_COMMAND).text
    assert count_hidden_messages(bot, group) == 7


@pytest.mark.parametrize(
    "fault",
    [{"error": BotApiError("Bad Gateway", 502)}, {"delay": 20}, {"error": NOT_FOUND}],
    ids=["outage", "timeout", "nothing is found"],
)
def test_a_failed_check_shows_the_link_without_the_text_and_hides_nothing(bot, group, ann, ben, cat, openai, fault):
    fact = post_fact(group, cat, ann)
    bot.telegram.fail_calls("setMessageReaction", chat_id=group.id, times=1000, **fault)
    reply = group.ask(ben, ASK_COMMAND)
    assert group.get_link(fact) in reply.links and "didn't confirm" in reply.text
    assert not any("Friday" in text for text in [reply.text, *(request.prompt for request in openai.chat_requests)])
    assert count_hidden_messages(bot, group) == 0


def test_a_summary_whose_checks_fail_does_not_claim_that_nothing_was_said(telegram, group, ann, ben, cat):
    question = group.post_message(ann, "Which day is the big oven booked for the sourdough class?", age_seconds=4000)
    group.post_message(cat, FACT, reply_to=question, age_seconds=3000)
    telegram.fail_calls("setMessageReaction", BotApiError("Bad Gateway", 502), chat_id=group.id, times=1000)
    reply = group.ask(ben, "/summary 2 days")
    assert reply.links == [group.get_link(question)] and "oven" not in reply.text


def test_one_false_not_found_hides_nothing(bot, group, ann, ben, cat):
    fact = post_fact(group, cat, ann)
    bot.telegram.fail_calls("setMessageReaction", NOT_FOUND, chat_id=group.id, message_id=fact["message_id"])
    assert FACT in group.ask(ben, ASK_COMMAND).text
    assert count_hidden_messages(bot, group) == 0


def test_a_rate_limit_in_one_group_does_not_stop_the_checks_in_another(bot, group, ann, ben, cat):
    other_group = bot.join_group("Brewers", ann, [ben, cat])
    post_fact(other_group, cat, ann)
    group.delete_message(post_fact(group, cat, ann))
    bot.telegram.fail_calls(
        "setMessageReaction", BotApiError("retry after 60", 429, retry_after=60), chat_id=other_group.id, times=99
    )
    assert FACT not in other_group.ask(ben, ASK_COMMAND).text
    probe_count = len(bot.telegram.get_calls("setMessageReaction", chat_id=other_group.id))

    assert FACT not in group.ask(ben, ASK_COMMAND).text
    assert count_hidden_messages(bot, group) == 1
    other_group.ask(ben, ASK_COMMAND)
    assert len(bot.telegram.get_calls("setMessageReaction", chat_id=other_group.id)) == probe_count


def test_a_demoted_bot_in_privacy_mode_still_quotes_and_hides_nothing(bot, telegram, ann, ben, cat, monkeypatch):
    monkeypatch.setattr(telegram, "privacy_mode", True)
    group = bot.join_group("Bakers", ann, [ben, cat])
    post_fact(group, cat, ann)
    group.set_bot_status(ann, "member")
    group.cached_ids.clear()
    assert FACT in group.ask(ben, ASK_COMMAND).text
    assert count_hidden_messages(bot, group) == 0


@pytest.mark.parametrize("has_visible_history", [True, False])
def test_imported_messages_are_checked_where_the_bot_can_see_them(bot, ann, ben, cat, tmp_path, has_visible_history):
    group = bot.telegram.create_group("Bakers", ann, [ben, cat])
    group.has_visible_history = has_visible_history
    fact = post_fact(group, cat, ann)
    import_history(bot, group, group.messages.values(), tmp_path)
    group.add_bot(ann)
    group.post_message(ben, "Good to have a bot around here")
    bot.wait_until_idle()
    assert FACT in group.ask(ann, ASK_COMMAND).text

    group.delete_message(fact)
    group.cached_ids.clear()
    assert (FACT in group.ask(ann, ASK_COMMAND).text) != has_visible_history
    assert count_hidden_messages(bot, group) == has_visible_history


def test_a_deletion_is_erased_only_when_confirmed_again_days_later(bot, group, ann, ben, cat):
    group.post_message(ann, "Rye flour arrives on Monday", age_seconds=DAY_SECONDS)
    message = group.post_message(cat, "The big oven is booked by Leopoldine")
    quoting_reply = group.ask(ben, ASK_COMMAND)
    group.delete_message(message)
    group.ask(ben, ASK_COMMAND)

    run_recheck(bot, group, 1)
    assert bot.find_tables_containing("Leopoldine") == ["messages"]
    bot.telegram.fail_calls("setMessageReaction", BotApiError("Bad Gateway", 502), chat_id=group.id)
    run_recheck(bot, group, 4)
    assert bot.find_tables_containing("Leopoldine") == ["messages"]
    run_recheck(bot, group, 4)
    assert bot.find_tables_containing("Leopoldine") == []
    wait_until(lambda: "Leopoldine" not in quoting_reply.text, "the quote to be redacted")


def test_a_recheck_restores_a_message_that_was_wrongly_hidden(bot, group, ann, ben, cat):
    fact = post_fact(group, cat, ann)
    bot.telegram.fail_calls("setMessageReaction", NOT_FOUND, times=2, chat_id=group.id, message_id=fact["message_id"])
    assert FACT not in group.ask(ben, ASK_COMMAND).text
    run_recheck(bot, group, 4)
    results = json.loads(bot.run_cli("search", "big oven", "--chat", group.id, "--json").stdout)
    assert results[0]["text"] == FACT


def test_a_mark_from_an_earlier_release_is_removed_if_it_cannot_be_confirmed(bot, telegram, ann, ben, cat, monkeypatch):
    monkeypatch.setattr(telegram, "privacy_mode", True)
    group = bot.join_group("Bakers", ann, [ben, cat])
    group.delete_message(post_fact(group, cat, ann))
    group.ask(ben, ASK_COMMAND)
    group.set_bot_status(ann, "member")
    bot.wait_until_idle()
    group.cached_ids.clear()

    run_recheck(bot, group, 4)
    assert count_hidden_messages(bot, group) == 1
    run_recheck(bot, group, None)
    assert count_hidden_messages(bot, group) == 0
