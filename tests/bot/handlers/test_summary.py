from tests.fakes.openai import SERVER_ERROR

HOUR_SECONDS, DAY_SECONDS = 3600, 86400
ROOT_TEXTS = {
    "mixer": "The mixer rattles loudly every morning: repair or replace?",
    "oven": "Our oven burns the left tray, could the thermostat be broken?",
    "fridge": "Water drips under the fridge since Sunday, who knows a technician?",
    "bicycle": "Somebody left a red bicycle blocking the delivery door, whose?",
}


def post_thread(group, asker, answerer, subject, age_seconds, **options):
    """Post a three-message thread about `subject` and return the link to its first message."""
    root = group.post_message(asker, ROOT_TEXTS[subject], age_seconds=age_seconds, **options)
    reply = group.post_message(
        answerer, f"The {subject} should be replaced soon", reply_to=root, age_seconds=age_seconds - 60, **options
    )
    group.post_message(
        asker, f"Then I will order a new {subject}", reply_to=reply, age_seconds=age_seconds - 120, **options
    )
    return group.get_link(root)


def quote_thread_roots(request):
    """Return a summary completion that quotes and cites the first message of each thread."""
    roots = [thread["messages"][0] for thread in request.data["threads"]]
    return "\n".join(f"- {root['text']} [{root['n']}]" for root in roots)


def test_without_a_model_a_summary_lists_the_threads_since_the_asker_last_wrote(bot, group, ann, ben, cat, openai):
    openai.outage = SERVER_ERROR
    post_thread(group, ann, cat, "mixer", 9 * DAY_SECONDS)
    older_link = post_thread(group, ann, cat, "oven", 3 * DAY_SECONDS)
    group.post_message(ben, "I am off for two days", age_seconds=2 * DAY_SECONDS)
    missed_link = post_thread(group, ann, cat, "fridge", DAY_SECONDS)

    (summary,) = bot.collect_replies(group, ben, "/summary")
    assert (summary.receiver, summary.links) == (ben.id, [missed_link])
    newcomer = bot.telegram.create_user("Dan")
    assert {older_link, missed_link} <= set(group.ask(newcomer, "/summary").links)
    assert "mixer" not in group.bot_messages[-1].text
    assert "mixer" in group.ask(ben, "/summary 10 days").text
    assert "haven't missed anything" in group.ask(ann, "/summary").text
    assert "didn't understand that period" in group.ask(ben, "/summary banana").text


def test_in_a_topic_a_summary_is_of_that_topic_and_cites_no_deleted_message(bot, ann, ben, cat, openai):
    openai.reply = quote_thread_roots
    forum = bot.join_group("Bakers", ann, [ben, cat], forum=True)
    ovens, chatter = forum.create_topic(ann, "Ovens"), forum.create_topic(ann, "Chatter")
    forum.delete_message(
        forum.post_message(
            cat,
            "Selling a cheap brass trombone, barely played, delivery included",
            topic=ovens,
            age_seconds=3 * HOUR_SECONDS,
        )
    )
    post_thread(forum, ann, cat, "oven", 2 * HOUR_SECONDS, topic=ovens)
    post_thread(forum, ann, cat, "bicycle", HOUR_SECONDS, topic=chatter)

    (summary,) = bot.collect_replies(forum, ben, "/summary", topic=ovens)
    assert (summary.topic, "[1]" in summary.get_entity_texts("text_link")) == (ovens, True)
    assert all(link.split("/")[-2] == str(ovens) for link in summary.links)
    summary_and_prompt = summary.text + openai.chat_requests[-1].prompt
    assert ("oven" in summary.text, "bicycle" in summary_and_prompt, "trombone" in summary_and_prompt) == (
        True,
        False,
        False,
    )


def test_a_digest_is_public_sent_once_and_skipped_after_an_inactive_day(bot, group, ann, cat, openai):
    openai.reply = quote_thread_roots
    inactive_group = bot.join_group("Brewers", ann, [cat])
    post_thread(group, ann, cat, "mixer", 2 * DAY_SECONDS)
    post_thread(group, ann, cat, "oven", 2 * HOUR_SECONDS)
    for chat in (group, inactive_group):
        menu = chat.ask(ann, "/settings")
        ann.press_button(menu, "Digest")
        ann.press_button(menu, "Daily")
    chat_keys = [bot.get_chat_key(group), bot.get_chat_key(inactive_group)]
    bot.run_sql("UPDATE groups SET digest_due = digest_due - interval '3 days' WHERE chat = ANY($1)", chat_keys)

    digest = group.wait_for_message()
    bot.wait_until_idle()
    assert digest.is_public and digest.links and digest.text.startswith("The last day here")
    assert ("oven" in digest.text, "mixer" in digest.text) == (True, False)
    assert group.take_unread() == inactive_group.take_unread() == []
    assert bot.run_sql("SELECT digest_due > now() FROM groups WHERE chat = ANY($1)", chat_keys) == [(True,), (True,)]
