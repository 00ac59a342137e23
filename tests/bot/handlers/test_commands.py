from tests.fakes.telegram_text import BotApiError


def test_the_menus_list_the_commands_in_three_languages_and_only_ask_is_public(telegram):
    assert {language for _, language in telegram.menus} == {None, "es", "ru"}
    member_commands = telegram.menus["all_group_chats", "ru"]
    assert [command["command"] for command in member_commands if not command.get("is_ephemeral")] == ["ask"]
    assert "settings" not in [command["command"] for command in member_commands]
    assert "settings" in [command["command"] for command in telegram.menus["all_chat_administrators", None]]


def test_start_and_help_explain_the_bot(group, ben):
    assert "Just write your question" in ben.ask("/start").text
    assert "/search" in ben.ask("/nonsense").text
    help_reply = group.ask(ben, "/help")
    assert ("/ask" in help_reply.text, help_reply.receiver) == (True, ben.id)


def test_a_non_admin_bot_replies_ephemerally_to_an_ephemeral_command(bot, ann):
    group = bot.join_group("Bakers", ann, as_admin=False)
    assert [reply.receiver for reply in bot.collect_replies(group, ann, "/status")] == [ann.id]


def test_a_failed_ephemeral_reply_falls_back_to_the_private_chat(bot, telegram, ann):
    group = bot.join_group("Bakers", ann, as_admin=False)
    group.post_message(ann, "The big oven is booked every Friday")

    telegram.fail_calls("sendMessage", BotApiError("too late"), chat_id=group.id)
    (redirect,) = bot.collect_replies(group, ann, "/status")
    assert (redirect.is_public, redirect.text) == (True, "I'll show you that in private.")
    assert "1 message" in ann.open_deep_link(redirect, "private").text

    telegram.fail_calls("sendMessage", BotApiError("too late"), chat_id=group.id)
    assert bot.collect_replies(group, ann, "/search oven booked") == []
    assert "every Friday" in ann.chat.wait_for_message().text


def test_a_server_that_ignores_ephemeral_parameters_leaves_nothing_in_the_group(bot, telegram, group, ann, monkeypatch):
    ann.ask("/start")
    monkeypatch.setattr(telegram, "supports_ephemeral", False)
    assert not any(message.id in group.messages for message in bot.collect_replies(group, ann, "/settings"))
    assert ann.chat.wait_for_message().text == "Settings for Bakers"


def test_an_anonymous_admin_is_redirected_to_the_private_chat_where_permissions_are_checked(bot, group, ann, ben):
    (redirect,) = bot.collect_replies(group, group, "/settings")
    assert "Settings for Bakers" in ann.open_deep_link(redirect, "private").text
    assert ben.open_deep_link(redirect, "private").text == "That is only for the group's admins."


def test_with_several_groups_the_private_chat_offers_a_choice_and_keeps_the_arguments(bot, group, ann, ben):
    bot.join_group("Brewers", ann)
    bot.join_group("Not hers", ben, [ann])
    choice = ann.ask("/settings timezone Lima")
    assert choice.labels == ["Bakers", "Brewers"]
    ann.press_button(choice, "Brewers")
    assert (choice.text, "Time zone: Lima" in choice.labels) == ("Settings for Brewers", True)


def test_private_questions_require_a_successful_check_of_current_membership(bot, telegram, group, ann, ben, cat):
    group.post_message(cat, "The big oven is booked every Friday")
    question = "When is the big oven booked?"
    group.set_status(ann, ben, "restricted")
    bot.wait_until_idle()
    assert "Friday" in ben.ask(question).text

    telegram.fail_calls("getChatMember", BotApiError("Bad Gateway", 502), times=3, chat_id=group.id, user_id=ben.id)
    assert "didn't confirm" in ben.ask(question).text
    for status in ("restricted and gone", "left", "kicked"):
        group.statuses[ben.id] = status
        assert "can't see you in any group" in ben.ask(question).text


def test_a_follow_up_does_not_leak_an_answer_from_a_group_that_the_user_left(bot, group, ann, ben, cat, openai):
    group.post_message(cat, "The big oven is booked by Zebediah")
    bot.join_group("Brewers", ann, [ben]).post_message(ben, "The kettle is booked by the big oven people")
    group.post_message(ben, "Good morning")
    bot.wait_until_idle()
    (answer,) = bot.collect_replies(ben.chat, ben, "Who is Zebediah?")
    assert "booked by Zebediah" in answer.text

    group.statuses[ben.id] = "left"
    openai.requests.clear()
    bot.collect_replies(ben.chat, ben, "and is the kettle booked?", reply_to=answer)
    assert openai.chat_requests[-1].data["earlier"] == [{"question": "Who is Zebediah?", "answer": ""}]


def test_forged_callback_data_has_no_effect(bot, group, ann, ben):
    other_group = bot.join_group("Brewers", ben, [ann])
    menu, chat_key = group.ask(ann, "/settings"), bot.get_chat_key(group)
    foreign_data = [
        f"b:menu:{bot.get_chat_key(other_group)}:",
        "b:menu:99999999999999999999:",
        f"b:pick:{chat_key}:reset",
    ]
    malformed_data = [
        "",
        "b:nonsense:1:",
        f"b:set:{chat_key}:present 0",
        f"b:set:{chat_key}:language 9",
        f"b:retain:{chat_key}:1",
        "b:vote:0:²",
    ]
    assert {ann.send_callback(menu, data) for data in foreign_data + malformed_data} == {"That button no longer works."}
    assert menu.previous_texts == []

    private_reply = ann.ask("/help")
    for action in ("menu", "set", "retain", "restore", "agree", "approve", "erase", "import"):
        assert "nly" in ann.send_callback(private_reply, f"b:{action}:{bot.get_chat_key(other_group)}:30")
    assert private_reply.previous_texts == []


def test_inline_queries_are_not_subscribed_to_because_they_have_no_audience(telegram):
    assert "inline_query" not in telegram.get_calls("getUpdates")[-1]["allowed_updates"]
