"""Message types and chat events that occur in real groups."""

import pytest

from tests.fakes.openai import SERVER_ERROR
from tests.fakes.telegram_chats import LINKED_CHANNEL

FACT = "The big oven is booked every Friday"
ASK_COMMAND = "/ask When is the big oven booked?"


def test_an_edit_replaces_the_text_everywhere(bot, group, ben, cat):
    message = group.post_message(cat, "The big oven is booked every Wednesday")
    bot.wait_until_idle()
    group.edit_message(message, FACT)
    group.edit_message(message, FACT)
    assert bot.get_stored_texts(group) == [FACT]
    assert FACT in group.ask(ben, ASK_COMMAND).text


def test_captions_albums_polls_rich_messages_quotes_and_hidden_links_are_indexed(bot, group, ben, cat):
    photo = {"photo": [{"file_id": "a", "file_unique_id": "a", "width": 1, "height": 1}], "media_group_id": "1"}
    first_photo = group.post_message(cat, caption="Crumb of the rye loaf", **photo)
    group.post_message(cat, **photo)
    group.post_message(ben, poll={"question": "Next class?", "options": [{"text": "Bagels"}, {"text": "Pretzels"}]})
    blocks = [{"type": "expandable_blockquote", "blocks": [{"type": "from_the_future", "text": "Hydration table"}]}]
    group.post_message(cat, rich_message={"blocks": blocks})
    group.post_message(
        ben, "See the rota", entities=[{"type": "text_link", "offset": 8, "length": 4, "url": "https://a.org/r"}]
    )
    group.post_message(ben, "Too dense", reply_to=first_photo, quote={"text": "rye loaf", "position": 13})
    group.post_message(
        cat, "Mill closed", forward_origin={"type": "channel", "chat": {"id": -5, "type": "channel", "title": "News"}}
    )
    group.post_message(cat, pinned_message=first_photo)

    assert bot.get_stored_texts(group) == [
        *("Crumb of the rye loaf", "", "Next class?\nBagels\nPretzels", "Hydration table"),
        *("See the rota\nhttps://a.org/r", "Too dense", "Mill closed"),
    ]
    metadata_query = (
        "SELECT text, forwarded_from, pinned FROM messages WHERE chat = $1 AND (pinned OR forwarded_from <> '')"
    )
    assert sorted(bot.run_sql(metadata_query, bot.get_chat_key(group))) == [
        ("Crumb of the rye loaf", None, True),
        ("Mill closed", "News", False),
    ]


def test_answers_and_links_stay_in_their_topic_and_general_has_none(bot, ann, ben):
    forum = bot.join_group("Bakers", ann, [ben], forum=True)
    ovens, chatter = forum.create_topic(ann, "Ovens"), forum.create_topic(ann, "Chatter")
    fact = forum.post_message(ann, FACT, topic=ovens)

    reply = forum.ask(ben, ASK_COMMAND, topic=chatter)
    assert (reply.topic, reply.links[0]) == (chatter, forum.get_link(fact))
    assert reply.links[0].endswith(f"/{ovens}/{fact['message_id']}")
    assert forum.ask(ben, ASK_COMMAND).topic is None


def test_a_reply_thread_is_not_treated_as_a_topic(group, ben, cat):
    fact = group.post_message(cat, FACT)
    reply = group.ask(ben, ASK_COMMAND, reply_to=fact)
    assert (reply.topic, reply.links[0]) == (None, group.get_link(fact))


def test_messages_in_a_topic_created_by_the_bot_are_not_follow_ups(bot, telegram, ann):
    forum = bot.join_group("Bakers", ann, forum=True)
    topic = forum.create_topic(ann, "Ovens")
    forum.messages[topic] = forum.messages[topic] | {"from": telegram.bot}
    assert bot.collect_replies(forum, ann, "Is anyone baking today?", topic=topic) == []
    assert bot.run_sql("SELECT reply_to, topic FROM messages WHERE chat = $1", bot.get_chat_key(forum)) == [
        (None, topic)
    ]


def test_anonymous_admins_and_channels_are_not_one_sender(bot, telegram, group, ann, ben):
    group.post_message(group, "Flour arrives on Tuesday", author_signature="Miller")
    group.post_message(group, "Flour prices are rising", author_signature="Treasurer")
    group.post_message(telegram.create_group("Grain News", ann, kind="channel"), "Flour shortage expected")
    results = group.ask(ben, "/search flour")
    assert {label.split(",")[0] for label in results.get_entity_texts("text_link")} == {
        "Miller",
        "Treasurer",
        "Grain News",
    }


def test_a_channel_is_indexed_without_posting_and_subscribers_ask_in_private(bot, telegram, ann, ben):
    ann.ask("/start")
    channel = telegram.create_group("Bread News", ann, [ben], kind="channel", username="breadnews")
    channel.add_bot(ann)
    greeting = ann.chat.wait_for_message()
    assert "never post there" in greeting.text
    post = channel.post_message(channel, FACT)
    channel.post_message(channel, ASK_COMMAND)
    bot.wait_until_idle()
    assert channel.bot_messages == []
    ben.open_deep_link(greeting, "Ask in private")
    assert ben.ask("When is the big oven booked?").links[0] == f"https://t.me/breadnews/{post['message_id']}"


def test_a_question_among_comments_is_answered_there_from_the_channels_post(bot, telegram, group, ann, ben):
    channel = telegram.create_group("Bread News", ann, kind="channel")
    origin = {"type": "channel", "chat": channel.to_json(), "message_id": 1, "date": 1}
    post = group.post_message(
        channel, FACT, is_automatic_forward=True, forward_origin=origin, **{"from": LINKED_CHANNEL}
    )
    comment = group.post_message(ben, ASK_COMMAND, reply_to=post)
    reply = group.wait_for_message()
    assert (reply.reply_to, reply.links[0]) == (comment["message_id"], group.get_link(post))
    assert "Bread News, " in reply.text


def test_direct_messages_to_a_channel_are_not_stored(bot, telegram, ann, ben):
    inbox = telegram.create_group("Bread News", ann)
    inbox.add_bot(ann, notify_bot=False)
    inbox.post_message(ben, "My address is Quillon Street", chat=inbox.to_json() | {"is_direct_messages": True})
    assert bot.find_tables_containing("Quillon") == []


@pytest.mark.parametrize("outage", [None, SERVER_ERROR], ids=["written", "quoted"])
def test_a_basic_group_has_no_links_so_author_date_and_text_are_quoted(bot, ann, ben, openai, outage):
    openai.outage = outage
    group = bot.join_group("Bakers", ann, [ben], kind="group")
    group.post_message(ann, FACT, date=1709467200)
    reply = group.ask(ben, ASK_COMMAND)
    assert (reply.links, reply.get_entity_texts("blockquote")) == ([], [FACT])
    assert "Ann, Mar 3, 2024" in reply.text


@pytest.mark.parametrize("notify_bot", [True, False], ids=["reported", "missed"])
def test_history_and_settings_are_migrated_on_upgrade(bot, ann, ben, notify_bot):
    basic_group = bot.join_group("Bakers", ann, [ben], kind="group")
    old_message = basic_group.post_message(ann, FACT)
    basic_group.ask(ann, "/settings timezone Lima")
    supergroup = basic_group.upgrade(ann, notify_bot=notify_bot)
    supergroup.last_message_id = old_message["message_id"] - 1
    new_message = supergroup.post_message(ann, "The flour delivery comes on Tuesdays", age_seconds=-700)

    (reply,) = bot.collect_replies(supergroup, ben, ASK_COMMAND)
    assert (FACT in reply.text, reply.links) == (True, [])
    assert supergroup.ask(ben, "/ask When comes the flour delivery?").links[0] == supergroup.get_link(new_message)
    assert "Time zone: Lima" in supergroup.ask(ann, "/settings").labels
    assert not any("I store its messages" in message.text for message in supergroup.bot_messages)


def test_a_question_asked_just_before_an_upgrade_is_answered_in_the_supergroup(bot, telegram, ann):
    basic_group = bot.join_group("Bakers", ann, kind="group")
    basic_group.post_message(ann, FACT)
    with telegram.state_changed:
        basic_group.post_message(ann, ASK_COMMAND)
        supergroup = basic_group.upgrade(ann)
    assert FACT in supergroup.wait_for_message().text


def test_a_new_title_and_username_show_in_answers(bot, group, ann, ben):
    fact = group.post_message(ben, FACT)
    group.username = "pastry"
    group.rename(ann, "Pastry Club")
    bot.wait_until_idle()
    reply = ben.ask("When is the big oven booked?")
    assert ("From Pastry Club" in reply.text, reply.links[0]) == (True, f"https://t.me/pastry/{fact['message_id']}")
