"""Membership checks that fail or that Telegram rejects."""

from tests.fakes.telegram_text import BotApiError

FACT = "The big oven is booked every Friday"
QUESTION = "When is the big oven booked?"


def test_a_private_answer_names_the_group_whose_check_failed(bot, group, ann, cat):
    bot.join_group("Brewers", ann, [cat]).post_message(cat, "Hops arrive on Monday")
    group.post_message(cat, FACT)
    bot.wait_until_idle()
    bot.telegram.fail_calls(
        "getChatMember", BotApiError("Bad Gateway", 502), times=99, chat_id=group.id, user_id=cat.id
    )
    for text in (QUESTION, "/search big oven", "When do the hops arrive?"):
        assert "didn't confirm your membership of Bakers" in cat.ask(text).text


def test_a_non_admin_bot_reports_a_rejected_check_only_to_known_members(bot, telegram, ann, cat):
    group = bot.join_group("Hidden bakers", ann, [cat], as_admin=False)
    group.hides_members = True
    try:
        group.post_message(cat, FACT)
        bot.wait_until_idle()
        for text in (QUESTION, "/summary"):
            assert "need to be an admin of Hidden bakers" in cat.ask(text).text
        assert "Hidden bakers" not in telegram.create_user("Stranger").ask(QUESTION).text
    finally:
        group.set_bot_status(ann, "administrator")
    bot.wait_until_idle()
    assert FACT in cat.ask(QUESTION).text


def test_a_missed_upgrade_is_followed_from_telegrams_error(bot, ann, cat):
    group = bot.join_group("Bakers", ann, [cat], kind="group")
    group.post_message(cat, FACT, age_seconds=9000)
    bot.wait_until_idle()
    supergroup = group.upgrade(ann, notify_bot=False)
    assert FACT in cat.ask(QUESTION).text
    assert bot.get_chat_key(supergroup) == bot.get_chat_key(group)
