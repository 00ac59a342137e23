"""Summaries of a period, generated and quoted."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from backscroll.answering.pipeline import Answerer
from backscroll.core.models.answers import Outcome
from backscroll.core.models.records import OPERATOR, Audience, MessageRole
from backscroll.providers.llm.tokens import count_tokens
from backscroll.providers.stages import AnsweringModels
from tests.answering.sources import serve_fake_model
from tests.chat_builders import SENDERS, START, create_chat, make_message
from tests.fakes.openai import NO_QUOTA

SPAM_TEXT = "Earn free tokens every single day with our amazing casino"
MESSAGES = [
    make_message(1, "Ana", "What keeps slugs away from young lettuce in raised beds?"),
    make_message(2, "Ben", "Copper tape around the beds keeps slugs off", reply_to=1),
    make_message(3, "Chen", "Beer traps caught 40 slugs in one night for me", reply_to=1),
    make_message(4, "Ana", "thanks!", reply_to=2),
    make_message(10, "Eva", "The greenhouse will be closed on Friday for repairs", 200, reactions=3),
    make_message(20, "Dmitri", "Visit https://casino.example for the best bonus in town", 400),
    *(make_message(30 + n, name, SPAM_TEXT, 500 + 60 * n, reactions=9) for n, name in enumerate(["Ana", "Ben", "Eva"])),
    make_message(
        40,
        "Chen",
        "/ask where is the secret ladder kept these days?",
        900,
        role=MessageRole.QUESTION_TO_BOT,
        reactions=5,
    ),
    make_message(50, "Ben", "Seed potatoes have arrived and wait in the shed", 1000, topic=7, reactions=1),
    make_message(60, "Eva", "Tomorrow we will talk about apple trees and pruning", 1440, reactions=9),
]
SLUGS_LINE = "Slugs: copper tape around the beds keeps them off"
CLOSURE_LINE = "Greenhouse: closed on Friday for repairs"


async def summarize_day(
    database, chat, model=None, *, audience=OPERATOR, since=START, topic=None, language="en", **options
):
    """Return the summary of the 24 hours of `chat` that start at `since`."""
    answerer, until = Answerer(database, AnsweringModels(None, None, model)), since + timedelta(days=1)
    return await answerer.summarize(audience, chat, since, until, topic=topic, language=language, **options)


def get_cited_ids(answer):
    """Return the first message id of each source of `answer`."""
    return [source.message_ids[0] for source in answer.sources]


def get_prompt_messages(request):
    """Return the chat messages in the prompt of `request`."""
    threads = json.JSONDecoder().raw_decode(request.body["messages"][1]["content"])[0]["threads"]
    return [message for thread in threads for message in thread["messages"]]


def find_citation_number(request, word):
    """Return the citation number of the first prompt message that contains `word`."""
    return next(message["n"] for message in get_prompt_messages(request) if word in message["text"])


@pytest.fixture
async def chat(database):
    """Return a chat that contains MESSAGES."""
    return await create_chat(database, MESSAGES)


async def test_without_a_model_the_main_threads_are_quoted_but_no_spam_or_question_to_the_bot(database, chat):
    summary = await summarize_day(database, chat)
    assert (summary.outcome, get_cited_ids(summary)) == (Outcome.QUOTED, [1, 10, 50])


async def test_a_question_that_several_people_asked_is_listed_once(database):
    paraphrases = ["When does the greenhouse open in winter?", "so when does the greenhouse open in winter"]
    chat = await create_chat(
        database,
        [make_message(1, "Ana", paraphrases[0], reply_to=99), make_message(9, "Ben", paraphrases[1], reply_to=98)],
    )
    assert len((await summarize_day(database, chat)).sources) == 1


async def test_summary_can_be_limited_to_one_topic(database, chat):
    assert get_cited_ids(await summarize_day(database, chat, topic=7)) == [50]
    assert get_cited_ids(await summarize_day(database, chat, topic=0)) == [1, 10]


async def test_empty_period_or_another_audience_gets_no_summary_and_no_model_call(database, chat):
    async with serve_fake_model(SLUGS_LINE) as (server, model):
        assert (await summarize_day(database, chat, model, since=START + timedelta(days=9))).outcome == Outcome.NOTHING
        assert (await summarize_day(database, chat, model, audience=Audience.from_chats())).outcome == Outcome.NOTHING
    assert not server.requests


async def test_generated_summary_keeps_only_grounded_lines(database, chat):
    def build_reply(request):
        closed, slugs, traps = (find_citation_number(request, word) for word in ("closed", "Copper", "Beer"))
        lines = [
            f"1. {CLOSURE_LINE} [{closed}] https://evil.example",
            f"- {SLUGS_LINE} [{slugs}]",
            f"{SLUGS_LINE} again [{slugs}]",
        ]
        return "\n".join(["Here is your summary:", *lines, f"Traps: caught 400 slugs [{traps}]"])

    async with serve_fake_model("") as (server, model):
        server.reply = build_reply
        summary = await summarize_day(database, chat, model)
    assert summary.outcome == Outcome.WRITTEN
    assert summary.text == f"• {CLOSURE_LINE} [1] …\n• {SLUGS_LINE} [2]"
    assert get_cited_ids(summary) == [10, 2]
    assert summary.tokens > 0
    assert not any(word in server.chat_requests[0].prompt for word in ("casino", "ladder", "pruning"))


async def test_summary_is_generated_in_the_requested_language(database, chat):
    async with serve_fake_model("Слизни: помогает медная лента вокруг грядок, как пишут соседи [2]") as (server, model):
        assert (await summarize_day(database, chat, model, language="ru")).outcome == Outcome.WRITTEN
    assert "in Russian" in server.chat_requests[0].prompt


@pytest.mark.parametrize(
    "reply", ["No citations here.", "Money: everybody should wire their savings to the treasurer immediately [1]"]
)
async def test_ungrounded_summary_falls_back_to_quotes(database, chat, reply):
    async with serve_fake_model(reply) as (_, model):
        summary = await summarize_day(database, chat, model)
    assert (summary.outcome, get_cited_ids(summary)) == (Outcome.QUOTED, [1, 10, 50])
    assert summary.tokens > 0


async def test_failing_or_disabled_model_falls_back_to_quotes(database, chat):
    async with serve_fake_model(SLUGS_LINE) as (server, model):
        assert get_cited_ids(await summarize_day(database, chat, model, use_model=False)) == [1, 10, 50]
        assert not server.requests
        server.outage = NO_QUOTA
        assert get_cited_ids(await summarize_day(database, chat, model)) == [1, 10, 50]


async def test_only_validated_sources_reach_the_prompt_or_the_result(database, chat):
    async def validate_sources(sources):
        return [replace(source, author="A member") for source in sources if source.message_ids[0] not in (2, 10)]

    async with serve_fake_model("?") as (server, model):
        summary = await summarize_day(database, chat, model, validate_sources=validate_sources)
    assert [(source.message_ids, source.author) for source in summary.sources] == [((n,), "A member") for n in (1, 50)]
    assert "Beer traps" in server.chat_requests[0].prompt
    assert not any(word in server.chat_requests[0].prompt for word in ("Copper", "greenhouse", "Ana", "Chen"))


async def test_busy_day_fits_one_prompt_and_the_pinned_message_comes_first(database):
    names = list(SENDERS)
    messages = [
        make_message(
            id, names[id % 6], " ".join(f"w{id}n{n}" for n in range(40)), id, reply_to=id - id % 5 if id % 5 else None
        )
        for id in range(5, 1000)
    ]
    chat = await create_chat(database, [*messages, make_message(1200, "Ana", "New gate code from Monday")])
    async with database.transaction() as tx:
        await tx.execute("UPDATE messages SET pinned = true WHERE id = 1200")
    async with serve_fake_model("?") as (server, model):
        summary = await summarize_day(database, chat, model)
    (request,) = server.chat_requests
    assert find_citation_number(request, "New gate code") == 1
    assert count_tokens(request.prompt) + request.body["max_tokens"] <= model.context_tokens
    assert len(summary.sources) == 6
