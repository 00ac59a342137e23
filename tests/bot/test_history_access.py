"""In a group with a hidden history, a member searches only the messages since they joined."""

import pytest

from tests.fakes.telegram_text import BotApiError

OLD_FACT = "The big oven is booked every Friday"
NEW_FACT = "Rye flour arrives on Monday"
QUESTION = "When is the big oven booked?"
DAY_SECONDS = 86400


@pytest.fixture
def new_member(telegram):
    """Return a user who is in no group yet."""
    return telegram.create_user("Nora")


@pytest.fixture(params=["supergroup", "group"])
def group(request, bot, ann, ben, cat, new_member):
    """Return a group with a hidden history, which `new_member` joined between OLD_FACT and NEW_FACT."""
    group = bot.telegram.create_group("Bakers", ann, [ben, cat], kind=request.param)
    group.has_visible_history = False
    group.add_bot(ann)
    bot.wait_until_idle()
    # The shared bot serves too many groups to check them all: it finds Ben's by his message.
    group.post_message(ben, "Good morning", age_seconds=4 * DAY_SECONDS)
    group.post_message(cat, OLD_FACT, age_seconds=3 * DAY_SECONDS)
    group.add_member(new_member, age_seconds=2 * DAY_SECONDS)
    group.post_message(cat, NEW_FACT, age_seconds=DAY_SECONDS)
    bot.wait_until_idle()
    return group


def test_a_new_member_reads_only_later_messages_until_an_admin_opens_the_history(
    bot, group, ann, ben, new_member, openai
):
    replies = [new_member.ask(text) for text in (QUESTION, "/search big oven", "/summary 5 days", "/who big oven")]
    replies.append(group.ask(new_member, f"/ask {QUESTION}"))
    assert not any("Friday" in reply.text for reply in replies)
    assert not any("Friday" in request.prompt for request in openai.chat_requests)
    assert "hides earlier messages" in replies[1].text
    assert NEW_FACT in group.ask(new_member, "/ask When does the rye flour arrive?").text
    assert OLD_FACT in ben.ask(QUESTION).text

    greeting = group.bot_messages[0]
    assert "only for the group's admins" in new_member.press_button(greeting, "Open the whole history")
    ann.press_button(greeting, "Open the whole history")
    assert OLD_FACT in group.ask(new_member, f"/ask {QUESTION}").text


def test_neither_forgetme_nor_a_failed_lookup_widens_a_new_members_access(bot, group, new_member):
    new_member.press_button(new_member.ask("/forgetme"), "rase")
    bot.telegram.fail_calls("getChat", BotApiError("Bad Gateway", 502), chat_id=group.id)
    assert "hides earlier messages" in group.ask(new_member, "/search big oven").text


def test_a_change_of_telegrams_setting_takes_effect_at_the_next_question(bot, ann, cat, new_member):
    group = bot.join_group("Bakers", ann, [cat])
    group.post_message(cat, OLD_FACT, age_seconds=DAY_SECONDS)
    group.add_member(new_member)
    assert OLD_FACT in group.ask(new_member, f"/ask {QUESTION}").text
    group.has_visible_history = False
    assert OLD_FACT not in group.ask(new_member, f"/ask {QUESTION}").text
