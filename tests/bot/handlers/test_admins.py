from tests.bot.replies import answer_only_about_ovens

FACT = "The big oven is booked every Friday"
ASK_COMMAND = "/ask When is the big oven booked?"
DAY_SECONDS = 86400


def press_buttons(admin, menu, *labels):
    """Press each of `labels` on `menu` as `admin`, asserting an empty callback answer."""
    for label in labels:
        assert admin.press_button(menu, label) == ""


def test_status_reports_indexed_messages_usage_and_unanswered_questions(bot, group, ann, ben, cat, openai):
    openai.reply = answer_only_about_ovens
    group.post_message(cat, FACT)
    group.post_message(ben, "Good morning")
    bot.collect_replies(group, ben, ASK_COMMAND)
    bot.collect_replies(group, ben, "/ask Who repairs bicycles?")
    bot.collect_replies(ben.chat, ben, "Who knows a divorce lawyer?")
    group.delete_message(group.post_message(cat, "/ask Who sells cheap followers?"))
    bot.wait_until_idle()
    ((tokens,),) = bot.run_sql("SELECT tokens FROM spending WHERE chat = $1", bot.get_chat_key(group))

    status = group.ask(ann, "/status")
    assert status.receiver == ann.id
    assert "5 messages" in status.text
    assert tokens > 0 and f"Today: 4 requests, {tokens:,} tokens" in status.text
    assert [line for line in status.text.splitlines() if line.startswith("•")] == ["• Who repairs bicycles?"]
    assert group.ask(ben, "/status").text == "That is only for the group's admins."


def test_every_button_press_rechecks_permissions(group, ann, ben):
    group.set_status(ann, ben, "administrator")
    menu = group.ask(ben, "/settings")
    press_buttons(ben, menu, "Auto-answer")
    group.statuses[ben.id] = "member"
    assert ben.press_button(menu, "On") == "That is only for the group's admins."
    assert "Auto-answer: Off" in group.ask(ann, "/settings").labels


def test_language_and_time_zone_apply_to_group_replies(group, ann, ben, cat):
    group.post_message(cat, FACT, date=1709506800)
    press_buttons(ann, group.ask(ann, "/settings"), "Language", "Español", "Time zone", "Moscow")
    assert "Cat, 4 mar 2024" in group.ask(ben, ASK_COMMAND).text
    assert "I answer from" in group.ask(ben, "/help").text
    assert "don't know that time zone" in group.ask(ann, "/settings timezone ../../etc/passwd").text


def test_the_instruction_reaches_the_prompt_until_it_is_removed(group, ann, ben, cat, openai):
    group.post_message(cat, FACT)
    assert "300 characters" in group.ask(ann, "/settings instruction " + "long " * 70).text
    menu = group.ask(ann, "/settings instruction Speak like a pirate")
    group.ask(ben, ASK_COMMAND)
    assert "Speak like a pirate" in openai.chat_requests[-1].prompt
    press_buttons(ann, menu, "Instruction", "None")
    group.ask(ben, ASK_COMMAND)
    assert "pirate" not in openai.chat_requests[-1].prompt


def test_a_topic_can_be_excluded_from_indexing_or_answering(bot, ann, ben):
    forum = bot.join_group("Bakers", ann, [ben], forum=True)
    staff_topic = forum.create_topic(ann, "Staff")
    fact = forum.post_message(ann, "The big oven is booked every Monday", topic=staff_topic)
    menu = forum.ask(ann, "/settings")
    press_buttons(ann, menu, "Topics", "✓ Staff")
    forum.edit_message(forum.post_message(ann, "Wages are due", topic=staff_topic), "Wages are late")
    forum.edit_message(fact, FACT)
    assert "found no answer" in forum.ask(ben, ASK_COMMAND, topic=staff_topic).text
    assert bot.get_stored_texts(forum) == [FACT]

    press_buttons(ann, menu, "✗ Staff", "✓ Answer")
    assert FACT in forum.ask(ben, ASK_COMMAND, topic=staff_topic).text
    (notice,) = bot.collect_replies(forum, ben, ASK_COMMAND)
    assert (notice.receiver, notice.text.startswith("I don't answer in this topic")) == (ben.id, True)


def test_retention_shows_the_count_and_asks_before_it_erases(bot, group, ann, cat):
    for days in (100, 50, 1):
        group.post_message(cat, f"Baked {days} days ago", age_seconds=days * DAY_SECONDS)
    menu = group.ask(ann, "/settings")
    press_buttons(ann, menu, "Keep messages", "30 days")
    assert menu.text.startswith("2 messages are older than 30 days")
    assert len(bot.get_stored_texts(group)) == 3
    press_buttons(ann, menu, "Erase 2 messages")
    assert bot.get_stored_texts(group) == ["Baked 1 days ago"]
    assert "Keep messages: 30 days" in menu.labels


def test_auto_answer_is_off_by_default_and_replies_only_with_high_confidence(local_bot):
    bot, ann, ben, cat = local_bot, local_bot.owner, *map(local_bot.telegram.create_user, ("Ben", "Cat"))
    group = bot.join_group("Bakers", ann, [ben, cat])
    question = "When is the big oven booked?"
    answer = group.post_message(
        cat,
        "Every Friday from six",
        reply_to=group.post_message(ann, question, age_seconds=DAY_SECONDS),
        age_seconds=DAY_SECONDS,
    )
    assert bot.collect_replies(group, ben, question, age_seconds=800) == []

    press_buttons(ann, group.ask(ann, "/settings"), "Auto-answer", "On")
    assert bot.collect_replies(group, ben, "Who repairs bicycles around here?") == []
    assert bot.collect_replies(group, ann, question, reply_to=answer) == []
    (reply,) = bot.collect_replies(group, ben, question)
    assert (reply.text.startswith("This came up before"), reply.links) == (True, [group.get_link(answer)])


def test_auto_answer_sends_no_text_of_an_opted_out_user_to_a_model(bot, group, ann, ben, cat, openai, cohere):
    group.post_message(ann, FACT, age_seconds=DAY_SECONDS)
    press_buttons(ann, group.ask(ann, "/settings"), "Auto-answer", "On")
    ben.press_button(group.ask(ben, "/optout"), "Opt out")
    bot.collect_replies(group, ben, "When is the zqprivate oven booked?")
    bot.collect_replies(group, cat, "When is the zqpublic oven booked?")
    # Only a search calls the reranker, so this proves that auto-answer was active.
    assert any("zqpublic" in request.body["query"] for request in cohere.requests)
    assert any("zqpublic" in text for text in openai.embedded_texts)
    assert not [request for request in openai.requests + cohere.requests if "zqprivate" in str(request.body)]
