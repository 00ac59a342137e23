FACT = "The big oven is booked every Friday"


def test_joining_sends_one_short_public_message_and_a_checklist_for_the_admin(bot, telegram, ann):
    group = telegram.create_group("Bakers", ann)
    group.add_bot(ann)
    bot.wait_until_idle()
    greeting, checklist = group.take_unread()
    assert greeting.is_public and len(greeting.text) < 300
    assert all(phrase in greeting.text for phrase in ("I store its messages", "Members can search", "/optout"))
    assert checklist.receiver == ann.id
    assert [line[0] for line in checklist.text.splitlines()[1:]] == ["✓", "○", "○"]


def test_a_bot_blocked_by_privacy_mode_explains_the_fix(bot, telegram, ann, monkeypatch):
    monkeypatch.setattr(telegram, "privacy_mode", True)
    group = telegram.create_group("Bakers", ann)
    group.add_bot(ann, admin=False)
    assert "make me an admin" in group.wait_for_message().text

    monkeypatch.setattr(telegram, "privacy_mode", False)
    group.post_message(ann, FACT)
    assert "add me again" in group.ask(ann, "/ask When is the big oven booked?").text
    group.set_bot_status(ann, "administrator")
    assert "Privacy mode" not in group.ask(ann, "/ask When is the big oven booked?").text


def test_added_to_a_private_group_by_a_member_the_bot_stores_nothing_until_an_admin_agrees(bot, telegram, ann, ben):
    group = telegram.create_group("Bakers", ann, [ben])
    group.add_bot(ben, admin=False)
    approval_request = group.wait_for_message()
    group.post_message(ben, "Said too early")
    assert "waiting for an admin" in group.ask(ben, "/ask What was said?").text
    assert "only for the group's admins" in ben.press_button(approval_request, "Agree")
    assert bot.get_stored_texts(group) == []

    ann.press_button(approval_request, "Agree")
    assert "I store its messages" in group.wait_for_message().text
    assert approval_request.id not in group.messages
    group.post_message(ben, FACT)
    assert bot.get_stored_texts(group) == [FACT]


def test_the_join_service_message_identifies_who_added_the_bot(bot, telegram, ann, ben):
    group = telegram.create_group("Bakers", ann, [ben])
    group.add_bot(ben, admin=False, notify_bot=False)
    group.post_message(ben, new_chat_members=[telegram.bot])
    assert group.wait_for_message().labels == ["Agree (admins)"]


def test_a_public_group_needs_no_admin_consent(telegram, ann, ben):
    group = telegram.create_group("Bakers", ann, [ben], username="open_bakers")
    group.add_bot(ben, admin=False)
    assert "I store its messages" in group.wait_for_message().text


def test_after_removal_the_group_is_not_served_and_only_the_owner_can_erase_it(bot, group, ann, ben):
    group.post_message(ben, "The big oven is booked by Thaddeus")
    bot.collect_replies(ben.chat, ben, "When is the big oven booked?")
    bot.owner.chat.take_unread()
    group.set_bot_status(ann, "kicked")
    erasure_prompt = bot.owner.chat.wait_for_message()
    assert erasure_prompt.labels == ["Erase 1 message", "Keep"]
    assert "can't see you in any group" in ben.ask("When is the big oven booked?").text

    assert "Only whoever runs me" in ann.send_callback(
        ann.ask("/help"), erasure_prompt.get_button("Erase")["callback_data"]
    )
    assert bot.find_tables_containing("Thaddeus")
    bot.owner.press_button(erasure_prompt, "Erase")
    assert erasure_prompt.text == "Everything from Bakers is erased."
    assert bot.find_tables_containing("Thaddeus") == bot.find_tables_containing(group.id) == []


def test_a_stale_erase_button_does_not_erase_a_group_that_the_bot_rejoined(bot, group, ann, ben):
    group.post_message(ben, FACT)
    bot.owner.chat.take_unread()
    group.set_bot_status(ann, "left")
    erasure_prompt = bot.owner.chat.wait_for_message()
    group.add_bot(ann)
    bot.wait_until_idle()
    assert "no longer works" in bot.owner.press_button(erasure_prompt, "Erase")
    assert FACT in group.ask(ben, "/ask When is the big oven booked?").text


def test_the_erase_command_shows_the_count_and_asks_first(bot, group, ben, cat):
    group.post_message(ben, "Ptolemy has the keys")
    group.post_message(cat, "So ask Ptolemy")
    bot.wait_until_idle()
    declined_result = bot.run_cli("erase", "--chat", group.id, input="\n")
    assert (declined_result.returncode, "2 messages" in declined_result.stderr) == (1, True)
    assert len(bot.get_stored_texts(group)) == 2
    assert bot.run_cli("erase", "--chat", group.id, input="y\n").returncode == 0
    assert bot.find_tables_containing("Ptolemy") == []


def test_notes_are_kept_when_the_bot_is_removed_from_a_group_without_messages(bot, group, ann):
    group.ask(ann, "/remember The oven takes tokens")
    assert bot.get_stored_texts(group) == []
    chat_key = bot.get_chat_key(group)
    group.set_bot_status(ann, "left")
    bot.wait_until_idle()
    assert bot.run_sql("SELECT text FROM facts WHERE chat = $1", chat_key) == [("The oven takes tokens",)]
