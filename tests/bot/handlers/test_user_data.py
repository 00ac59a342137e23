"""Marker words have a prefix that no other test on the shared bot uses."""

import json
import threading

from tests.bot.handlers.test_documents import has_passage, make_attachment, set_link_reading
from tests.bot.handlers.test_memory import make_extraction_reply
from tests.bot.process import wait_until
from tests.chat_builders import START, make_export, write_export
from tests.html_builders import make_export_page, make_message_html


def dump_tables(bot):
    """Wait until idle, then return the rows of every table except `vectors` as lowercase text."""
    bot.wait_until_idle()
    tables = bot.run_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'vectors'")
    return "\n".join(
        row for (name,) in tables for (row,) in bot.run_sql(f"SELECT CAST(t AS text) FROM {name} t")
    ).lower()


def run_forgetme(user):
    """Run and confirm /forgetme as `user`; return the text of the confirmation prompt."""
    confirmation = user.ask("/forgetme")
    user.press_button(confirmation, "Erase everything")
    assert "Everything is erased" in confirmation.text
    return confirmation.previous_texts[0]


def make_user_record(id, user, text, **fields):
    """Return a JSON export record from `user`, a Bot API User object."""
    date_fields = {"date": "2026-03-02T09:00:00", "date_unixtime": str(int(START.timestamp()) + id)}
    return {
        "id": id,
        "type": "message",
        **date_fields,
        "from": user["first_name"],
        "from_id": f"user{user['id']}",
        "text": text,
        **fields,
    }


def test_forgetme_erases_all_data_of_a_user_and_none_of_other_users(bot, telegram, ann, ben, tmp_path):
    zoe = telegram.create_user("Zq7zoe", username="zq7handle")
    own_group, other_group, left_group = (
        bot.join_group("Hers", zoe, [ben]),
        bot.join_group("Theirs", ann, [zoe, ben]),
        bot.join_group("Left", ann),
    )
    question = other_group.post_message(zoe, "Where is the zq7question cupboard?")
    other_group.post_message(ben, "Under the keptreply stairs", reply_to=question, quote={"text": "zq7question"})
    other_group.ask(ben, "/ask", reply_to=question)
    original = own_group.post_message(zoe, "The spare kettle lives in zq7message")
    answer = own_group.ask(ben, "/ask The spare kettle lives where, keptquestion?")
    zoe.press_button(answer, "👍")
    origin = {"type": "user", "date": original["date"], "sender_user": zoe.to_json()}
    bot.join_group("Elsewhere", ann).post_message(ann, original["text"], forward_origin=origin)
    left_group.post_message(zoe, "Goodbye from zq7left")
    left_group.set_status(ann, zoe, "left")
    other_group.post_message(ann, answer.text, forward_origin=origin | {"sender_user": telegram.bot})
    set_link_reading(other_group, ann, "On")
    other_group.post_message(
        zoe, **make_attachment(telegram, "zq7name.txt", b"The mixer is greased with zq7file oil every spring")
    )
    wait_until(lambda: has_passage(bot, other_group, "zq7file"), "the file to be indexed")
    own_group.ask(zoe, "/remember Alpha runs on Zq7note")
    other_group.ask(ann, "/remember Alpha runs on Keptnote")
    zoe.ask("/remember I work at Zq7fact")
    zoe.ask("Who has the zq7private kettle?")
    ben.ask("/remember I work at Keptfact")
    assert "zq7message" in ben.ask("The spare kettle lives where?").text
    bot.wait_until_idle()
    bot.run_sql("INSERT INTO subjects VALUES ($1, 0, 'zq7subject', '{zq7subject}', '[1]')", bot.get_chat_key(own_group))
    insert_fact_sql = "INSERT INTO facts VALUES (DEFAULT, $1, $2, 0, true, 'zq7conversation', false, 1, now(), now())"
    bot.run_sql(insert_fact_sql, zoe.id, bot.get_chat_key(other_group))
    unparsable_update = {"message": {"chat": {"id": zoe.id}, "from": zoe.to_json(), "text": "zq7raw"}}
    held_messages = [
        {"from": ben.to_json(), "text": "keptraw", "reply_to_message": parent}
        for parent in (original, answer.to_json())
    ]
    held_messages[0]["quote"] = {"text": "zq7message"}
    for telegram_chat_id, stage, update in [
        (zoe.id, 3, unparsable_update),
        *((ben.id, 2, {"message": message}) for message in held_messages),
    ]:
        bot.run_sql(
            "INSERT INTO inbox (room, stage, raw) VALUES ($1, $2, $3)", telegram_chat_id, stage, json.dumps(update)
        )

    name, content = zoe.ask("/mydata").file
    for word in ("question", "message", "left", "note", "fact", "private", "conversation"):
        assert f"zq7{word}" in content.decode().lower()
    assert (name, "kept" in content.decode().replace("keptreply", "").lower()) == ("my-data.json", False)
    assert json.loads(content)["facts"][0]["triples"][0]["target"] == {"name": "Zq7fact", "type": "organisation"}

    assert "Messages: 4. Facts: 1. Group notes that you wrote: 1." in run_forgetme(zoe)
    records = [
        make_user_record(900, zoe.to_json(), "zq7imported"),
        make_user_record(
            901, ben.to_json(), "zq7forwarded", forwarded_from="Zq7zoe", forwarded_from_id=f"user{zoe.id}"
        ),
        make_user_record(902, telegram.bot, "Zq7zoe said zq7message"),
        make_user_record(903, ben.to_json(), "keptimport"),
    ]
    json_path = write_export(
        tmp_path / "result.json", make_export(records, name="Never seen", id=telegram.allocate_id())
    )
    html_path = tmp_path / "messages.html"
    before_upgrade = [
        make_message_html(-999_999_991, "Zq7zoe", "zq7html", 1),
        make_message_html(-999_999_990, "Eva", "kepthtml", 2),
    ]
    html_path.write_text(make_export_page(before_upgrade, "Hers"))
    assert bot.run_cli("import", json_path, "--yes", "--no-wait").returncode == 0
    assert bot.run_cli("import", html_path, "--into", own_group.id, "--yes", "--no-wait").returncode == 0
    other_group.edit_message(question, "zq7edited")
    other_group.post_message(zoe, "zq7later")

    database_text = dump_tables(bot)
    assert [line for line in database_text.splitlines() if "zq7" in line] == []
    for word in ("reply", "question", "note", "fact", "raw", "import", "html"):
        assert f"kept{word}" in database_text
    assert bot.run_sql("SELECT FROM votes WHERE person = $1", zoe.id) == []
    orphan_query = (
        "SELECT FROM vectors v WHERE NOT EXISTS (SELECT FROM passages WHERE (chat, id) = (v.chat, v.passage))"
    )
    assert bot.run_sql(orphan_query) == []

    other_group.ask(zoe, "/optin")
    other_group.post_message(zoe, "Back again")
    assert "Back again" in bot.get_stored_texts(other_group)


def test_in_flight_extraction_embedding_and_answer_restore_no_erased_data(bot, group, cat, ben, openai, monkeypatch):
    blocked_stages, respond = set(), openai.respond
    resume = {stage: threading.Event() for stage in ("extraction", "embedding", "answer")}

    def get_usage():
        return bot.run_sql("SELECT sum(requests), sum(tokens) FROM spending WHERE chat = $1", bot.get_chat_key(group))[
            0
        ]

    def respond_after_resume(request, api_key):
        if "input" in request.body:
            stage = "embedding" if "Xq7jar" in str(request.body) else None
        else:
            stage = "extraction" if "sentences" in request.data else "xq7pending" in request.prompt and "answer"
        if stage:
            blocked_stages.add(stage)
            resume[stage].wait(30)
        return respond(request, api_key)

    monkeypatch.setattr(openai, "respond", respond_after_resume)
    openai.reply = make_extraction_reply("I live in Xq7town")
    group.post_message(cat, "Xq7jar is where the yeast is", age_seconds=4000)
    bot.wait_until_idle()
    cat.ask("I live in Xq7town. Where is the flour?")
    confirmation = cat.ask("/forgetme")
    cat.chat.post_message(cat, "Where is the xq7pending yeast?")
    wait_until(lambda: len(blocked_stages) == 3, "all three requests to be in flight")
    cat.press_button(confirmation, "Erase everything")

    # Each stage records its usage last. An extraction adds tokens but no request.
    request_count, token_count = get_usage()
    resume["extraction"].set()
    wait_until(lambda: get_usage()[1] > token_count, "the extraction to end")
    resume["embedding"].set()
    resume["answer"].set()
    wait_until(lambda: get_usage()[0] > request_count, "the answer to end")
    group.post_message(ben, "The flour is in the cellar", age_seconds=4000)
    wait_until(lambda: bot.run_sql("SELECT FROM vectors WHERE chat = $1", bot.get_chat_key(group)), "a later embedding")
    assert bot.run_sql("SELECT count(*) FROM vectors WHERE chat = $1", bot.get_chat_key(group)) == [(1,)]
    assert "xq7" not in dump_tables(bot)


def test_only_the_requester_can_confirm_and_they_can_cancel(bot, group, ben, cat):
    group.post_message(ben, "The big oven is booked every Friday")
    confirmation = group.ask(ben, "/forgetme")
    assert confirmation.receiver == ben.id
    assert cat.press_button(confirmation, "Erase everything") == "That button no longer works."
    ben.press_button(confirmation, "Cancel")
    assert bot.get_stored_texts(group) == ["The big oven is booked every Friday"]
    assert "in private" in group.ask(ben, "/mydata").text


def test_a_matching_name_exports_and_erases_nothing_but_an_admin_can_erase_by_name(bot, telegram, ann, tmp_path):
    vera = telegram.create_user("Vera Old")
    group = bot.join_group("Bakers", ann, [vera])
    group.post_message(vera, "That name is mine now")
    bot.wait_until_idle()
    (html_path := tmp_path / "messages.html").write_text(
        make_export_page([make_message_html(-999_999_991, "Vera Old", "Keep the rye starter cold", 1)])
    )
    assert bot.run_cli("import", html_path, "--into", group.id, "--yes", "--no-wait").returncode == 0
    assert b"rye starter" not in vera.ask("/mydata").file[1]
    for command, confirm_label in [("/optout", "Opt out"), ("/forgetme", "Erase everything")]:
        vera.press_button(confirmation := vera.ask(command), confirm_label)
        assert "bear your name but no id, from an HTML import or a forward: 1." in confirmation.text

    erasure_prompt = ann.ask("/forget name: vera old")
    assert "admins" in group.ask(vera, "/forget name: Vera Old").text
    assert "admins" in vera.send_callback(
        confirmation, erasure_prompt.get_button("Erase 1 message: Bakers")["callback_data"]
    )
    assert bot.find_tables_containing("rye starter cold")
    ann.press_button(erasure_prompt, "Erase 1 message: Bakers")
    assert (erasure_prompt.text, bot.find_tables_containing("rye starter cold")) == ("Messages erased: 1.", [])
