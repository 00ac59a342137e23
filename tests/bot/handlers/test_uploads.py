import io
import json
import zipfile

import pytest

from tests.chat_builders import make_export, make_export_record

FACT = "The big oven is booked every Friday"
ASK_COMMAND = "/ask When is the big oven booked?"


def make_group_export(group, *records):
    """Return the bytes of a JSON export of `group` that contains `records`."""
    is_basic_group = group.kind == "group"
    bare_id = -group.id if is_basic_group else -group.id - 10**12
    return json.dumps(
        make_export(records, group.title, "private_group" if is_basic_group else "private_supergroup", bare_id)
    ).encode()


def make_user_record(user, id, text, **fields):
    """Return an export record from `user`, under the exporter's private contact name for them."""
    return make_export_record(id, "Ana", text, **{"from": "Plumber (owes me)", "from_id": f"user{user.id}"}, **fields)


def zip_export(content):
    """Return a ZIP archive that contains `content` as its result.json."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ChatExport_2026/result.json", content)
    return buffer.getvalue()


def upload_file(bot, admin, content, name="result.json"):
    """Send `content` to the bot as `admin`, wait until idle and return the bot's progress message."""
    progress_message = admin.send_file(name, content)
    bot.wait_until_idle()
    return progress_message


@pytest.fixture
def owner(local_bot):
    """Return the owner of the local bot."""
    return local_bot.owner


def test_import_explains_exporting(group, ann):
    assert "Export chat history" in group.ask(ann, "/import").text


@pytest.mark.parametrize("encode", [bytes, zip_export])
def test_an_import_reports_progress_and_answers_show_profile_names(local_bot, owner, encode):
    telegram = local_bot.telegram
    admin, author = telegram.create_user("Ann"), telegram.create_user("Benedict")
    group = local_bot.join_group("Bakers", owner, [admin, author])
    group.set_status(owner, admin, "administrator")
    unknown_author_record = make_export_record(902, "Dmitri", "The flour delivery comes on Tuesdays", minute=5000)

    progress = upload_file(
        local_bot, admin, encode(make_group_export(group, make_user_record(author, 901, FACT), unknown_author_record))
    )
    assert progress.previous_texts[0] == "Reading the file…"
    assert progress.previous_texts[1].startswith("Importing into Bakers: ")
    assert progress.text == "I have added 2 messages to Bakers. Try a question!"

    reply = group.ask(admin, ASK_COMMAND)
    assert reply.text.startswith("Benedict, ") and reply.links[0].endswith("/901")
    assert group.ask(admin, "/ask When does the flour delivery come?").text.startswith("A member, ")
    # The fake server finds none of the imported messages, which means that the bot cannot see their period.
    assert telegram.get_calls("setMessageReaction", chat_id=group.id, message_id=901)
    assert not local_bot.run_sql("SELECT FROM messages WHERE chat = $1 AND hidden <> 0", local_bot.get_chat_key(group))


def test_an_export_is_imported_only_into_its_own_group_and_only_by_its_admin(bot, telegram, group, ann, ben):
    non_admin_group = bot.join_group("Brewers", ben, [ann])
    unknown_group = telegram.create_group("Knitters", ann)
    for target_group in (non_admin_group, unknown_group):
        reply = upload_file(bot, ann, make_group_export(target_group, make_export_record(1, "Ana", "Smuggled words")))
        assert reply.text.endswith("I imported nothing.")
    account_export = json.dumps(
        {"chats": {"list": [json.loads(make_group_export(group, make_export_record(1, "Ana", "Smuggled words")))]}}
    )
    assert "whole account" in upload_file(bot, ann, account_export.encode()).text
    assert "for admins" in upload_file(bot, telegram.create_user("Stranger"), make_group_export(group)).text
    assert bot.find_tables_containing("Smuggled") == []


def test_an_invalid_export_is_rejected_with_the_cause(bot, group, ann):
    assert "messages.html" in upload_file(bot, ann, b"<html></html>", "../../messages.html").text


def test_a_file_over_twenty_megabytes_gets_cli_instructions(telegram, group, ann):
    reply = ann.send_file("result.json", b"", size=21 * 2**20)
    cli_command, compose_command = reply.get_entity_texts("pre")
    assert cli_command == "uv run backscroll import result.json"
    assert compose_command.startswith("docker compose run") and compose_command.endswith("bot import /result.json")


def test_a_paid_import_needs_owner_approval_and_skips_opted_out_users(bot, group, ann, cat):
    cat.press_button(group.ask(cat, "/optout"), "Opt out")
    bot.owner.chat.take_unread()
    content = make_group_export(
        group, make_export_record(901, "Ana", "Persimmon tarts sell best"), make_user_record(cat, 902, "Kept out")
    )
    assert "asked whoever runs me" in upload_file(bot, ann, content).text
    approval_request = bot.owner.chat.wait_for_message()
    assert "tokens" in approval_request.text
    assert "Only whoever runs me" in ann.send_callback(
        ann.ask("/help"), approval_request.get_button("Import")["callback_data"]
    )
    assert bot.find_tables_containing("Persimmon") == []

    data = approval_request.get_button("Import")["callback_data"]
    bot.owner.send_callback(approval_request, data)
    assert bot.get_stored_texts(group) == ["Persimmon tarts sell best"]
    assert "no longer works" in bot.owner.send_callback(approval_request, data)


def test_in_a_basic_group_a_forgotten_message_is_not_reimported_under_another_id(local_bot, owner):
    group = local_bot.join_group("Bakers", owner, kind="group")
    live_message = group.post_message(owner, "Seen live")
    group.post_message(owner, "Kept", age_seconds=-5)
    group.ask(owner, "/forget", reply_to=live_message)
    earlier_message = {
        "message_id": 700,
        "date": live_message["date"] - 500,
        "chat": group.to_json(),
        "from": owner.to_json(),
    }
    group.messages[700] = earlier_message | {"text": "From before the bot"}
    copies = [
        make_user_record(owner, 9000 + number, text, date_unixtime=str(live_message["date"] + offset_seconds))
        for number, (text, offset_seconds) in enumerate([("From before the bot", -500), ("Seen live", 0)])
    ]
    upload_file(local_bot, owner, make_group_export(group, *copies))
    assert local_bot.get_stored_texts(group) == ["From before the bot", "Kept"]
    group.ask(owner, "/forget", reply_to=group.messages[700])
    assert local_bot.get_stored_texts(group) == ["Kept"]


def test_a_failed_import_is_explained_in_the_admins_language(local_bot, owner):
    admin = local_bot.telegram.create_user("Inés", language="es")
    group = local_bot.join_group("Panaderos", owner, [admin])
    group.set_status(owner, admin, "administrator")
    truncated_export = make_group_export(
        group, make_export_record(901, "Ana", FACT), make_export_record(902, "Ben", "Lost")
    )[:-30]
    assert upload_file(local_bot, admin, truncated_export).text == (
        "La importación se ha detenido. El archivo está dañado o incompleto. Vuelve a exportar el chat. "
        "Mensajes añadidos hasta ahí, que se conservan: 1."
    )
    assert "No es la exportación de un chat" in upload_file(local_bot, admin, b"{}").text
