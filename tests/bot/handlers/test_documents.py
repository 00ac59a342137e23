import pytest

from tests.bot.process import BotProcess, wait_until
from tests.fakes.telegram import FakeTelegram
from tests.fakes.website import FakeWebsite, make_article
from tests.file_builders import make_pdf
from tests.html_builders import make_export_page, make_message_html

MANUAL_PDF = make_pdf("Unpack the mixer carefully", "Grease the mixer gearbox with walnut oil")
ASK_MANUAL_COMMAND = "/ask How do I grease the mixer gearbox?"


@pytest.fixture
def site():
    """Yield a fake website with an article at /proofing."""
    with FakeWebsite() as site:
        site.pages["/proofing"] = make_article("Proofing", "Sourdough proofs overnight inside the cellar.")
        yield site


@pytest.fixture
def admin(group, ann, cat):
    """Return a second admin of `group`."""
    group.set_status(ann, cat, "administrator")
    return cat


def make_attachment(telegram, name, content):
    """Store `content` as a Telegram file and return the message fields that attach it."""
    file_id = f"file{telegram.allocate_id()}"
    telegram.files[file_id] = (content, len(content))
    return {"document": {"file_id": file_id, "file_unique_id": file_id, "file_name": name, "file_size": len(content)}}


def wait_for_final_text(bot, reply):
    """Wait until the bot is idle and return the text of `reply` after all edits."""
    bot.wait_until_idle()
    return reply.text


def has_passage(bot, group, word):
    """Return the rows of the document passages of `group` that contain `word`; truthy if there is one."""
    return bot.run_sql(
        "SELECT FROM passages WHERE chat = $1 AND id < 0 AND text LIKE $2", bot.get_chat_key(group), f"%{word}%"
    )


def set_link_reading(group, admin, choice):
    """Set the group's "Read links and files" setting to `choice` as `admin`."""
    menu = group.ask(admin, "/settings")
    admin.press_button(menu, "Read links and files")
    admin.press_button(menu, choice)


def test_a_question_that_only_a_pdf_answers_cites_its_page_until_an_admin_removes_it(bot, telegram, group, ann, ben):
    file_message = group.post_message(ben, **make_attachment(telegram, "manual.pdf", MANUAL_PDF))
    assert "only for the group's admins" in group.ask(ben, "/learn", reply_to=file_message).text
    assert wait_for_final_text(bot, group.ask(ann, "/learn", reply_to=file_message)).endswith(
        "Added to Bakers: 2 passages."
    )
    answer = group.ask(ben, ASK_MANUAL_COMMAND)
    assert "walnut oil" in answer.text and "[1] manual.pdf p. 2" in answer.text
    assert "walnut" not in bot.join_group("Brewers", ben).ask(ben, ASK_MANUAL_COMMAND).text

    listing = group.ask(ann, "/docs")
    assert "1. manual.pdf" in listing.text and not listing.is_public
    assert "admins" in ben.send_callback(ben.ask("/help"), listing.get_button("🗑 1")["callback_data"])
    ann.press_button(listing, "🗑 1")
    assert "no documents" in listing.text
    assert bot.find_tables_containing("walnut") == []


def test_in_private_a_file_is_added_to_the_group_that_the_admin_chooses(bot, telegram, group, admin):
    faq = b"# Shipping\nLoaves travel by cargo bike."
    group_prompt = admin.send_file("faq.md", faq)
    assert not has_passage(bot, group, "cargo")
    admin.press_button(group_prompt, "Bakers")
    assert "Added to Bakers: one passage." in group_prompt.text
    updated_attachment = make_attachment(telegram, "faq.md", faq.replace(b"cargo bike", b"barge"))
    assert "1 new, 1 dropped" in wait_for_final_text(bot, admin.ask(None, caption="/learn", **updated_attachment))
    assert "faq.md › Shipping" in group.ask(admin, "/ask How do loaves travel?").get_entity_texts("code")


def test_non_export_json_gets_a_hint_to_use_learn(bot, group, ann):
    assert "reply /learn" in wait_for_final_text(bot, ann.send_file("catalogue.json", b'[{"name": "Rye"}]'))


def test_file_and_page_errors_are_in_the_admins_language(bot, telegram, site):
    olga = telegram.create_user("Olga", language="ru")
    bot.join_group("Пекари", olga)
    assert "это скан" in wait_for_final_text(
        bot, olga.ask(None, caption="/learn", **make_attachment(telegram, "a.pdf", make_pdf(None)))
    )
    assert wait_for_final_text(bot, olga.ask(f"/learn {site.url}/gone")).endswith(
        "Не удалось загрузить: сайт отвечает кодом 404."
    )
    invalid_json_reply = olga.ask(None, caption="/learn", **make_attachment(telegram, "a.json", b"[1,\n2 3]"))
    assert wait_for_final_text(bot, invalid_json_reply).endswith("Не могу прочитать: ошибка в JSON, строка 2.")


def test_a_url_is_cited_by_its_link_and_refreshed(bot, group, ann, site):
    assert "one page" in wait_for_final_text(bot, group.ask(ann, f"/learn {site.url}/proofing"))
    assert f"{site.url}/proofing" in group.ask(ann, "/ask Where does sourdough proof overnight?").links
    site.pages["/proofing"] = site.pages["/proofing"].replace("cellar", "attic")
    bot.run_sql("UPDATE documents SET due_at = now() WHERE chat = $1", bot.get_chat_key(group))
    wait_until(lambda: has_passage(bot, group, "attic"), "the refresh")
    assert not has_passage(bot, group, "cellar")


def test_posted_pages_and_files_are_cited_through_their_message_and_erased_with_it(
    bot, telegram, group, ann, ben, admin, site
):
    link_message = group.post_message(ben, f"{site.url}/proofing", age_seconds=900)
    assert group.get_link(link_message) in group.ask(ann, "/search proofing").links
    assert site.requests == []

    set_link_reading(group, ann, "On")
    file_message = group.post_message(
        ben, **make_attachment(telegram, "manual.pdf", MANUAL_PDF.replace(b"walnut", b"almond"))
    )
    wait_until(
        lambda: has_passage(bot, group, "cellar") and has_passage(bot, group, "almond"), "the documents to be indexed"
    )
    for question, message, label in [
        ("/ask Does sourdough rest overnight inside a cellar?", link_message, "Proofing"),
        (ASK_MANUAL_COMMAND, file_message, "manual.pdf p. 2"),
    ]:
        answer = group.ask(ann, question)
        assert f"[1] {label} · shared by Ben" in answer.text and set(answer.links) == {group.get_link(message)}

    group.ask(ben, "/forget", reply_to=file_message)
    assert bot.find_tables_containing("almond oil") == []
    set_link_reading(group, admin, "Off")
    assert not has_passage(bot, group, "cellar")


def test_an_html_export_is_imported_into_the_admins_group_with_that_title(bot, group, admin, ben):
    blocks = [make_message_html(901, "Eva", "The kiln is fired on Fridays")]
    bot.join_group("Weavers", ben)
    assert "no group id" in wait_for_final_text(
        bot, ben.send_file("messages.html", make_export_page(blocks, "Bakers").encode())
    )
    bot.owner.chat.take_unread()
    admin.send_file("messages.html", make_export_page(blocks, "Bakers").encode())
    bot.owner.press_button(bot.owner.chat.wait_for_message(), "Import")
    assert bot.get_stored_texts(group) == ["The kiln is fired on Fridays"]


def test_the_running_bot_completes_an_embedding_model_change_and_answers_meanwhile(
    create_database, hosted_settings, openai
):
    def get_embedding_models(text):
        return {request.body["model"] for request in openai.requests if text in request.body.get("input", ())}

    with FakeTelegram() as telegram, BotProcess(telegram, create_database(), **hosted_settings, OPEN_TO_ALL=1) as bot:
        ann = telegram.create_user("Ann")
        group = bot.join_group("Bakers", ann)
        fact = group.post_message(ann, "The big oven is booked every Friday", age_seconds=900)
        bot.wait_until_idle()
        bot.run_cli("reindex", "--yes", "--no-wait", EMBEDDING_MODEL="openai:text-embedding-3-large")
        assert group.get_link(fact) in group.ask(ann, "/ask When is the big oven booked?").links
        wait_until(lambda: "text-embedding-3-large from now on" in bot.log, "the model switch")
        assert bot.run_sql("SELECT DISTINCT vector_dims(embedding) FROM vectors") == [(3072,)]
        assert group.get_link(fact) in group.ask(ann, "/ask Which day is the oven booked?").links
        assert get_embedding_models("Which day is the oven booked?") == {"text-embedding-3-large"}
