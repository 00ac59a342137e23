import json
import threading

import pytest

from tests.bot.replies import answer_only_about_ovens, make_answer_reply
from tests.fakes.openai import SERVER_ERROR, quote_first_source
from tests.fakes.telegram_text import BotApiError

FACT = "The big oven is booked every Friday"
QUESTION = "When is the big oven booked?"


@pytest.mark.parametrize("template", ["/ask {}", "/ASK@Backscroll_Bot {}", "@backscroll_bot, {}", "{} @backscroll_bot"])
def test_a_command_or_a_mention_is_answered_as_a_reply(bot, group, ben, cat, openai, template):
    fact = group.post_message(cat, FACT)
    question = group.post_message(ben, template.format(QUESTION))
    reply = group.wait_for_message()
    assert (reply.reply_to, reply.links[0], reply.has_link_preview) == (
        question["message_id"],
        group.get_link(fact),
        False,
    )
    assert openai.chat_requests[-1].data["question"] == QUESTION


def test_a_bare_ask_answers_the_question_that_it_replies_to(bot, group, ann, ben, cat):
    fact = group.post_message(cat, FACT)
    question = group.post_message(ben, QUESTION)
    (reply,) = bot.collect_replies(group, ann, "/ask", reply_to=question)
    assert (reply.reply_to, set(reply.links)) == (question["message_id"], {group.get_link(fact)})


def test_ordinary_messages_commands_for_other_bots_forwards_and_edits_get_no_reply(bot, group, ben):
    origin = {"type": "hidden_user", "sender_user_name": "Someone", "date": 1}
    group.edit_message(group.post_message(ben, QUESTION), f"/ask {QUESTION}")
    group.post_message(ben, f"/ask@other_bot {QUESTION}")
    group.post_message(ben, "/roll")
    group.post_message(ben, "thanks @backscroll_bot")
    group.post_message(ben, f"/ask {QUESTION}", forward_origin=origin)
    bot.wait_until_idle()
    assert group.take_unread() == []


def test_a_question_to_the_bot_is_no_evidence_but_a_members_reply_to_it_is(bot, group, ann, ben, cat):
    question = group.post_message(ben, "/ask Which yeast works for panettone?")
    assert "found no answer" in group.wait_for_message().text
    assert group.ask(ann, "/ask Which yeast works for panettone?").links == []

    answer = group.post_message(cat, "Osmotolerant, the gold packet", reply_to=question)
    assert set(group.ask(ann, "/ask Which yeast works for panettone?").links) == {group.get_link(answer)}


def test_a_reply_to_an_answer_is_indexed_silently_and_found_through_the_question(bot, group, ann, ben, cat):
    group.post_message(cat, FACT)
    answer = group.ask(ben, f"/ask {QUESTION}")
    assert bot.collect_replies(group, ann, "That changed, Sundays now", reply_to=answer) == []
    assert "That changed, Sundays now" in group.ask(ben, f"/search {QUESTION}").text


def test_a_question_in_reply_to_an_answer_is_a_follow_up_until_reset(bot, group, ben, cat, openai):
    group.post_message(cat, FACT)
    group.post_message(cat, "x" * 200 + " The small oven is booked on Mondays")
    (answer,) = bot.collect_replies(group, ben, f"/ask {QUESTION}")
    bot.collect_replies(group, ben, "and the small oven, booked?", reply_to=answer)
    (previous_exchange,) = openai.chat_requests[-1].data["earlier"]
    assert (previous_exchange["question"], previous_exchange["answer"].strip()) == (QUESTION, FACT)

    (confirmation,) = bot.collect_replies(group, ben, "/reset")
    assert confirmation.receiver == ben.id
    bot.collect_replies(group, ben, "and the small oven, booked?", reply_to=answer)
    assert "earlier" not in openai.chat_requests[-1].data


def test_in_private_only_a_follow_up_includes_the_previous_question(bot, group, ben, cat, openai):
    group.post_message(cat, FACT)
    bot.collect_replies(ben.chat, ben, QUESTION)
    bot.collect_replies(ben.chat, ben, "And every Friday?")
    assert openai.chat_requests[-1].data["earlier"][0]["question"] == QUESTION
    bot.collect_replies(ben.chat, ben, "Is the oven booked?")
    assert "earlier" not in openai.chat_requests[-1].data


def test_a_slow_answer_shows_typing_and_blocks_no_other_request(bot, telegram, group, ann, ben, cat, openai):
    other_group, resume = bot.join_group("Brewers", ann, [ben]), threading.Event()
    other_group.post_message(ann, "The kettle holds fifty litres")
    group.post_message(cat, FACT)
    openai.reply = lambda request: (FACT in request.prompt and resume.wait(30), quote_first_source(request))[1]
    group.post_message(ben, f"/ask {QUESTION}")
    telegram.wait_for(lambda: telegram.get_calls("sendChatAction", chat_id=group.id, action="typing"), "typing")

    group.post_message(cat, "The mixer is broken again")
    assert "fifty litres" in other_group.ask(ben, "/ask How many litres holds the kettle?").text
    assert "mixer is broken" in group.ask(cat, "/search mixer broken").text
    resume.set()
    assert FACT in group.wait_for_message().text


def test_a_private_answer_streams_validated_sentences_and_names_the_group(bot, telegram, group, ben, cat, openai):
    group.post_message(cat, FACT)
    bot.wait_until_idle()
    openai.reply = make_answer_reply(
        "The big oven is booked [1][7]. It is booked every Friday [1]. The oven is big [1]."
    )
    reply = ben.ask(QUESTION)
    assert "From Bakers" in reply.text
    assert ben.chat.drafts[0].strip() == "The big oven is booked [1]."
    assert all(reply.text.startswith(draft.strip()) and "[7]" not in draft for draft in ben.chat.drafts)
    assert not telegram.get_calls("editMessageText", chat_id=ben.id)


def test_a_group_gets_one_message_and_no_stream_of_edits(bot, telegram, group, ben, cat):
    group.post_message(cat, FACT)
    (reply,) = bot.collect_replies(group, ben, f"/ask {QUESTION}")
    assert reply.previous_texts == telegram.get_calls("sendMessageDraft", chat_id=group.id) == []


def test_a_quote_is_text_that_notifies_nobody_and_shows_no_preview(bot, telegram, group, ben, openai):
    openai.outage = SERVER_ERROR
    text = "The big oven <b>is</b> booked 🔥 by @annabel & *me*, see https://example.org/rota"
    group.post_message(telegram.create_user("@mallory <i>"), text)
    reply = group.ask(ben, f"/ask {QUESTION}")
    assert reply.get_entity_texts("blockquote") == [text]
    assert (reply.get_entity_texts("mention"), reply.get_entity_texts("bold"), reply.has_link_preview) == (
        [],
        [],
        False,
    )


def test_an_answer_over_the_entity_limit_is_split_without_loss(bot, group, ben, cat, openai):
    openai.outage = SERVER_ERROR
    handles = [f"@a{number:02}" for number in range(120)]
    group.post_message(cat, "The big oven is booked by " + " ".join(handles))
    first, last = bot.collect_replies(group, ben, f"/ask {QUESTION}")
    assert first.get_entity_texts("code") + last.get_entity_texts("code") == handles
    assert (first.labels, last.labels) == ([], ["👍", "👎"])


def test_sending_an_answer_is_retried_after_flood_control_and_a_server_error(bot, telegram, group, ben, cat):
    group.post_message(cat, FACT)
    telegram.fail_calls("sendMessage", BotApiError("retry after 1", 429, retry_after=1), chat_id=group.id)
    telegram.fail_calls("sendMessage", BotApiError("Bad Gateway", 502), chat_id=group.id)
    (reply,) = bot.collect_replies(group, ben, f"/ask {QUESTION}")
    assert FACT in reply.text


def test_concurrent_questions_are_answered_within_rate_limits(bot, telegram, group, rate_limits):
    initial_rejection_count = len(telegram.rejected_calls)
    for number in range(8):
        group.post_message(telegram.create_user(f"Guest {number}"), f"/ask {QUESTION}")
    bot.wait_until_idle()
    assert len(group.take_unread()) == 8
    assert telegram.rejected_calls[initial_rejection_count:] == []


def test_a_no_answer_reply_states_the_date_range_and_an_import_in_progress(bot, group, ben, cat, openai):
    openai.reply = answer_only_about_ovens
    group.post_message(cat, FACT, date=1709467200)
    group.post_message(cat, "The flour comes from the mill", date=1735732800)
    assert "Mar 3, 2024 – Jan 1, 2025" in group.ask(ben, "/ask Who repairs bicycles?").text
    bot.run_sql("UPDATE chats SET importing_until = now() + '1 minute' WHERE key = $1", bot.get_chat_key(group))
    assert "import is under way" in group.ask(ben, "/ask Who repairs bicycles?").text


@pytest.mark.parametrize(
    ("language", "expected"), [("es-MX", "No he encontrado"), ("ru", "не нашёл"), ("de", "no answer")]
)
def test_the_interface_follows_the_askers_language(telegram, group, language, expected):
    assert expected in group.ask(telegram.create_user("Guest", language), "/ask Who repairs bicycles?").text


def test_votes_become_eval_questions(bot, telegram, group, ann, ben, cat):
    fact = group.post_message(cat, FACT)
    (upvoted,), (downvoted,) = (
        bot.collect_replies(group, ben, f"/ask {text}") for text in (QUESTION, "Is the oven booked daily?")
    )
    ben.press_button(upvoted, "👎")
    assert (
        ben.press_button(upvoted, "👍")
        == ann.press_button(upvoted, "👍")
        == cat.press_button(downvoted, "👎")
        == "Thanks, noted."
    )
    assert "only for members" in telegram.create_user("Stranger").press_button(upvoted, "👎")

    expected = {"chat": "Bakers", "question": QUESTION, "evidence": [fact["message_id"]], "up": 2, "down": 0}
    assert json.loads(bot.run_cli("feedback", "--chat", group.id).stdout) == expected
    rejected = json.loads(bot.run_cli("feedback", "--chat", group.id, "--rejected").stdout)
    assert (rejected["question"], rejected["evidence"]) == ("Is the oven booked daily?", None)


def test_search_results_are_paginated_and_visible_only_to_the_searcher(bot, telegram, group, ben, cat):
    messages = [
        group.post_message(telegram.create_user(f"Baker {n}"), f"Sourdough recipe number {n}", age_seconds=4000 * n)
        for n in range(8)
    ]
    results = group.ask(ben, "/search sourdough recipe")
    assert (results.receiver, results.labels) == (ben.id, ["Next ›"])
    first_page = results.links
    assert "no longer works" in cat.press_button(results, "Next")

    ben.press_button(results, "Next")
    assert results.labels == ["‹ Previous"]
    assert sorted(first_page + results.links) == sorted(map(group.get_link, messages))

    group.set_status(ben, ben, "left")
    assert "only for members" in ben.press_button(results, "Previous")
