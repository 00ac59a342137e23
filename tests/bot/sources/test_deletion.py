import json

FACT = "The big oven is booked every Friday"
ASK_COMMAND = "/ask When is the big oven booked?"
DAY_SECONDS = 86400


def test_a_deleted_message_reaches_no_reply_or_prompt_and_is_hidden_but_not_erased(bot, group, ann, ben, cat, openai):
    remaining_message = group.post_message(ann, FACT, age_seconds=4000)
    group.delete_message(group.post_message(cat, "The big oven is booked by Ignatius"))
    reply = group.ask(ben, ASK_COMMAND)

    assert set(reply.links) == {group.get_link(remaining_message)}
    assert not any("Ignatius" in text for text in [reply.text, *(request.prompt for request in openai.chat_requests)])
    results = json.loads(bot.run_cli("search", "oven booked Ignatius", "--chat", group.id, "--json").stdout)
    assert [passage["text"] for passage in results] == [FACT]
    assert bot.find_tables_containing("Ignatius") == ["messages"]


def test_the_rest_of_a_burst_answers_when_one_of_its_messages_was_deleted(group, ben, cat):
    group.delete_message(group.post_message(cat, "oops wrong chat"))
    fact = group.post_message(cat, FACT)
    reply = group.ask(ben, ASK_COMMAND)
    assert (set(reply.links), "oops" in reply.text) == ({group.get_link(fact)}, False)


def test_a_deleted_question_is_not_shown_above_its_answer(group, ann, ben, cat, openai):
    question = group.post_message(ann, "When is the big oven booked, Lysander?")
    group.post_message(cat, FACT, reply_to=question)
    group.delete_message(question)
    assert FACT in group.ask(ben, ASK_COMMAND).text
    assert "Lysander" not in openai.chat_requests[-1].prompt


def test_a_ban_hides_the_last_week_until_an_admin_restores_it(bot, group, ann, ben, cat):
    group.post_message(cat, "Flour from the old mill", age_seconds=8 * DAY_SECONDS)
    group.post_message(cat, "Cheap flour at my stall", age_seconds=6 * DAY_SECONDS)
    group.set_status(ann, cat, "kicked")
    group.set_status(ann, cat, "left")
    results = group.ask(ben, "/search flour").text
    assert ("old mill" in results, "Cheap" in results) == (True, False)

    status = group.ask(ann, "/status")
    assert "only for the group's admins" in ben.press_button(status, "Restore Cat (1)")
    assert ann.press_button(status, "Restore Cat (1)") == "Messages restored: 1."
    assert "Cheap" in group.ask(ben, "/search flour").text


def test_an_author_forgets_a_message_by_reply_and_an_edit_does_not_restore_it(bot, group, ben, cat):
    message = group.post_message(cat, "The big oven is booked by Evangeline")
    assert "Evangeline" in group.ask(ben, ASK_COMMAND).text
    assert "Only a message's author" in group.ask(ben, "/forget", reply_to=message).text
    assert bot.find_tables_containing("Evangeline")

    assert group.ask(cat, "/forget", reply_to=message).receiver == cat.id
    group.edit_message(message, "The big oven is booked by Evangeline!")
    assert bot.find_tables_containing("Evangeline") == []


def test_an_admin_forgets_by_link_also_in_private_but_only_in_their_own_group(bot, telegram, ann, ben):
    forum = bot.join_group("Bakers", ann, [ben], forum=True, username=f"bakers{ann.id}")
    other_group = bot.join_group("Brewers", ben, [ann])
    topic_message = forum.post_message(ben, "Marzipan secret", topic=forum.create_topic(ann, "Sweets"))
    other_message = other_group.post_message(ben, "Hops secret")
    bot.wait_until_idle()

    assert "Only a message's author" in forum.ask(ann, f"/forget {other_group.get_link(other_message)}").text
    assert "Only a message's author" in forum.ask(forum, f"/forget {other_group.get_link(other_message)}").text
    assert "Reply to a message" in ann.ask(f"/forget {forum.get_link(topic_message)}?comment=5").text
    assert "I have erased" in ann.ask(f"/forget {forum.get_link(topic_message)}?single").text
    assert ("Marzipan secret" in bot.get_stored_texts(forum), bot.get_stored_texts(other_group)) == (
        False,
        ["Hops secret"],
    )


def test_a_forgotten_question_leaves_no_copy(bot, group, ann, ben):
    question = group.post_message(ben, "/ask Where does Bartholomew live?")
    group.wait_for_message()
    group.ask(ann, "/forget", reply_to=question)
    assert bot.find_tables_containing("Bartholomew") == []


def test_opting_out_shows_the_count_then_erases_in_that_group_only_until_opting_in(bot, telegram, group, ann, ben):
    user = telegram.create_user("Wilhelmina")
    other_group = bot.join_group("Brewers", ann, [user])
    other_group.post_message(user, "Hops arrive on Monday")
    group.post_message(user, "The big oven is booked for quinces")
    group.post_message(user, "/ask Who likes quinces?")
    group.post_message(ben, "Nice loaves today")
    bot.wait_until_idle()

    confirmation = group.ask(user, "/optout")
    assert "the 2 messages of yours" in confirmation.text
    assert "no longer works" in ben.press_button(confirmation, "Opt out")
    assert bot.find_tables_containing("quinces")
    user.press_button(confirmation, "Opt out")
    assert confirmation.text.startswith("I have erased 2 messages.")

    group.post_message(user, "More about quinces")
    assert group.ask(user, "/ask Anything on quinces?").is_public
    assert bot.find_tables_containing("quinces") == []
    assert (bot.get_stored_texts(group), bot.get_stored_texts(other_group)) == (
        ["Nice loaves today"],
        ["Hops arrive on Monday"],
    )
    assert bot.run_sql("SELECT name FROM people WHERE chat = $1 AND NOT is_admin", bot.get_chat_key(group)) == [
        ("Ben",)
    ]

    group.ask(user, "/optin")
    group.post_message(user, "Back again")
    assert bot.get_stored_texts(group)[-1] == "Back again"


def test_a_user_who_left_can_still_opt_out_or_cancel(bot, group, cat):
    group.post_message(cat, FACT)
    group.set_status(cat, cat, "left")
    bot.wait_until_idle()
    cat.press_button(cat.ask("/optout"), "Cancel")
    assert bot.get_stored_texts(group) == [FACT]
    cat.press_button(cat.ask("/optout"), "Opt out")
    assert bot.get_stored_texts(group) == []
