"""Text under a spoiler is found by its words, and is shown only under a spoiler."""

from tests.bot.replies import make_answer_reply


def post_with_spoiler(group, sender, before, hidden, after="", **options):
    """Post `before + hidden + after` with `hidden` under a spoiler, and return the message."""
    offset, length = (len(text.encode("utf-16-le")) // 2 for text in (before, hidden))
    entities = [{"type": "spoiler", "offset": offset, "length": length}]
    return group.post_message(sender, before + hidden + after, entities=entities, **options)


def get_visible_text(reply):
    """Return the text of `reply` without what its spoilers cover."""
    utf16_bytes = bytearray(reply.text.encode("utf-16-le"))
    for entity in (entity for entity in reply.entities if entity["type"] == "spoiler"):
        utf16_bytes[2 * entity["offset"] : 2 * (entity["offset"] + entity["length"])] = b" \0" * entity["length"]
    return utf16_bytes.decode("utf-16-le")


def test_a_quote_and_a_search_result_keep_the_spoiler(bot, group, ben, cat, openai):
    post_with_spoiler(group, cat, "🏆🏆 The bake-off winner is ", "Marisol", " this year")
    openai.reply = make_answer_reply("An unusable reply")
    quoted = group.ask(ben, "/ask Who is the bake-off winner?")
    search_results = group.ask(ben, "/search Marisol winner")
    assert quoted.get_entity_texts("blockquote") == ["🏆🏆 The bake-off winner is Marisol this year"]
    assert quoted.get_entity_texts("spoiler") == search_results.get_entity_texts("spoiler") == ["Marisol"]


def test_the_context_of_a_reply_keeps_its_spoiler_when_it_is_truncated(bot, group, ann, ben, cat):
    question = post_with_spoiler(group, cat, "Did you see\n\n  that ", "the butler did it " * 10)
    group.post_message(ann, "Episode seven explains everything", reply_to=question)
    reply = group.ask(ben, "/search episode seven explains")
    assert "In reply to: Did you see that the butler" in reply.text
    assert "butler" not in get_visible_text(reply)


def test_a_paraphrase_by_the_model_is_hidden_and_keeps_its_citation(bot, group, ben, cat, openai):
    message = post_with_spoiler(group, cat, "In the series finale the captain ", "drowns")
    openai.reply = make_answer_reply("In the finale the captain dies [1]")
    reply = group.ask(ben, "/ask What happens to the captain in the series finale?")
    assert "captain dies" in reply.text and "dies" not in get_visible_text(reply)
    assert "[1]" in get_visible_text(reply) and reply.links[0] == group.get_link(message)


def test_a_rich_message_keeps_its_spoiler_in_a_summary(bot, group, ann, ben, cat, openai):
    text = ["The secret ingredient of the winning festival loaf was ", {"type": "spoiler", "text": "cardamom"}]
    message = group.post_message(cat, rich_message={"blocks": [{"type": "paragraph", "text": text}]}, age_seconds=300)
    group.post_message(ann, "That festival loaf deserved its prize for sure", reply_to=message, age_seconds=200)
    reply = group.ask(ben, "/summary")
    assert "cardamom" in reply.text and "cardamom" not in get_visible_text(reply)


def test_a_note_with_a_spoiler_is_rejected_instead_of_being_stored_as_plain_text(bot, group, ann):
    post_with_spoiler(group, ann, "/remember The quiz answer is ", "Timbuktu")
    assert "can't hide text under a spoiler" in group.wait_for_message().text
    assert bot.find_tables_containing("Timbuktu") == []
