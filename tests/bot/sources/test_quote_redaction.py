"""The bot redacts its replies that quote erased text."""

from tests.bot.process import wait_until

FACT = "The big oven is booked by Persephone"
ASK_COMMAND = "/ask When is the big oven booked?"


def wait_until_redacted(*replies):
    """Block until all `replies` are redacted, then assert that they have no links or buttons."""
    wait_until(lambda: all("has since been erased" in reply.text for reply in replies), "the quotes to be redacted")
    assert not any(reply.links or reply.buttons for reply in replies)


def test_forget_redacts_every_reply_that_quoted_the_message(bot, group, ann, ben, cat):
    group.post_message(ann, "Rye flour arrives on Monday", age_seconds=9000)
    message = group.post_message(cat, FACT)
    unrelated = group.ask(ben, "/ask When does the rye flour arrive?")
    replies = [group.ask(ben, ASK_COMMAND), ben.ask("When is the big oven booked?"), group.ask(ann, "/search big oven")]
    assert all("Persephone" in reply.text for reply in replies)

    group.ask(cat, "/forget", reply_to=message)
    wait_until_redacted(*replies)
    assert "Monday" in unrelated.text


def test_forgetme_redacts_a_summary_and_a_question_shown_above_its_answer(bot, group, ann, ben, cat):
    question = group.post_message(cat, "Which day is the big oven booked for the sourdough class?", age_seconds=4000)
    group.post_message(ann, "Every Friday", reply_to=question, age_seconds=3000)
    replies = [group.ask(ben, "/summary 2 days"), group.ask(ben, ASK_COMMAND)]
    assert all(reply.links for reply in replies)

    cat.press_button(cat.ask("/forgetme"), "rase")
    wait_until_redacted(*replies)


def test_forgetting_a_note_redacts_its_quote(bot, group, ann, ben):
    group.ask(ann, f"/remember {FACT}")
    reply = group.ask(ben, ASK_COMMAND)
    assert "Persephone" in reply.text
    group.ask(ann, "/forget big oven booked by Persephone")
    wait_until_redacted(reply)
