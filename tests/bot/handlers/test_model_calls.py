"""The number of LLM calls, with hosted models and default settings."""

import json

import pytest

from tests.bot.process import wait_until
from tests.fakes.openai import quote_first_source

FACT = "The big oven is booked every Friday"
QUESTION = "When is the big oven booked?"


@pytest.fixture
def count_llm_calls(bot, openai):
    """Return a function that posts a question and returns the number of LLM calls before the bot's reply."""

    def ask_and_count(chat, user, text, intent=None, **options):
        bot.wait_until_idle()
        initial_message_count, calls = len(chat.bot_messages), []

        def reply(request):
            if len(chat.bot_messages) == initial_message_count and not is_subject_naming_request(request):
                calls.append(request)
            if intent and "response_format" in request.body and "question" in request.data:
                return json.dumps({"hypothetical": text, "need": intent, "fact": "oven"})
            return quote_first_source(request)

        openai.reply = reply
        assert bot.collect_replies(chat, user, text, **options)
        return len(calls)

    return ask_and_count


def is_subject_naming_request(request):
    """Return whether `request` names subjects: one background call per chat, which may occur at any time."""
    return all(key.isdigit() for key in request.data)


def test_an_answer_takes_one_planning_call_and_one_generation_call(group, ann, ben, count_llm_calls):
    group.post_message(ann, FACT)
    assert count_llm_calls(group, ben, f"/ask {QUESTION}") == 2
    assert count_llm_calls(group, ben, "And who booked the oven?", reply_to=group.bot_messages[-1]) == 2
    assert count_llm_calls(ben.chat, ben, QUESTION) == 2
    assert count_llm_calls(ben.chat, ben, f"I live in Porto. {QUESTION}") == 2


@pytest.mark.parametrize(("text", "intent"), [(QUESTION, "memory"), ("I can never get the big oven booked", "telling")])
def test_a_plan_with_the_wrong_intent_costs_no_third_call(group, ann, ben, count_llm_calls, text, intent):
    group.post_message(ben, "Good morning")
    group.post_message(ann, FACT)
    assert count_llm_calls(ben.chat, ben, text, intent) == 2
    assert FACT in ben.chat.bot_messages[-1].text


def test_a_deleted_source_costs_no_third_call(bot, group, ann, ben, count_llm_calls):
    group.post_message(ben, "The small oven is never booked")
    group.post_message(ann, FACT)
    deleted = group.post_message(ann, "Said in haste")
    bot.wait_until_idle()
    group.delete_message(deleted)
    assert count_llm_calls(group, ben, f"/ask {QUESTION}") == 2
    assert FACT in group.bot_messages[-1].text


def test_indexing_messages_makes_no_llm_call(bot, group, ann, ben, cat, openai):
    texts = ["I live in Porto and work as a baker", QUESTION, FACT, "Remember that my oven is small"]
    for number in range(60):
        message = group.post_message(
            (ann, ben, cat)[number % 3], f"{texts[number % 4]} {number}", age_seconds=3600 - number
        )
    group.edit_message(message, "Changed later")
    bot.wait_until_idle()
    chat_key = bot.get_chat_key(group)
    wait_until(lambda: len(bot.run_sql("SELECT FROM vectors WHERE chat = $1", chat_key)) == 60, "the vectors")
    assert [request.data for request in openai.chat_requests if not is_subject_naming_request(request)] == []
