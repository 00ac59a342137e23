"""Retrieval and answering with the real local models."""

import asyncio
import threading
from dataclasses import replace
from datetime import timedelta

import pytest

from backscroll.answering.pipeline import Answerer
from backscroll.cli.wiring import load_local_model
from backscroll.core.errors import BackscrollError
from backscroll.core.models.answers import Exchange, Outcome, Question, QuestionFilters
from backscroll.core.models.records import OPERATOR, Audience, MessageRole
from backscroll.core.settings import Settings
from backscroll.ingestion.indexing.embedding import embed_all_pending
from backscroll.providers.embedders.local import LocalEmbedder
from backscroll.providers.embedders.openai import OpenAIEmbedder
from backscroll.providers.llm.client import LanguageModel
from backscroll.providers.rerankers.cohere import CohereReranker
from backscroll.providers.rerankers.local import LocalReranker
from backscroll.providers.stages import AnsweringModels
from backscroll.retrieval.candidates import merge_candidates
from backscroll.retrieval.context import RetrievalContext
from backscroll.retrieval.query import Query, QueryRole
from backscroll.retrieval.ranking.pipeline import collect_passage_candidates, rank_candidates
from backscroll.retrieval.retriever import retrieve_candidates
from backscroll.storage.chats.chats import upsert_topic
from backscroll.storage.chats.messages import pin_messages
from backscroll.storage.search.queries import ChatIndexReader
from tests.chat_builders import START, create_chat, make_message
from tests.fakes import cohere, openai

MINUTES_PER_DAY = 24 * 60
BACKGROUND_MESSAGES = [
    make_message(1, "Ana", "The compost bins were emptied this morning", 0),
    make_message(2, "Ben", "I left a bag of bulbs by the gate, help yourselves", 300),
    make_message(3, "Eva", "Lovely weather for weeding", 600),
    make_message(4, "Dmitri", "Somebody's wheelbarrow has a flat tyre", 900),
]
SLUG_THREAD = [
    make_message(10, "Ana", "How do I keep slugs off my lettuce?", 2 * MINUTES_PER_DAY),
    make_message(11, "Ben", "Copper tape around the bed", 2 * MINUTES_PER_DAY + 2, reply_to=10),
]


@pytest.fixture(scope="module")
def local_models():
    """Return the local embedder and reranker, loaded once for the module."""
    models = AnsweringModels(LocalEmbedder(), LocalReranker())

    async def load_models():
        await asyncio.gather(load_local_model(models.embedder), load_local_model(models.reranker))

    asyncio.run(load_models())
    return models


class RetrievalHarness:
    """Stores messages in one chat and runs questions and searches against it."""

    def __init__(self, database, models):
        self.database, self.models = database, models

    async def add_messages(self, *messages, embedded=True):
        """Store BACKGROUND_MESSAGES and `messages`, and embed them if `embedded` is true."""
        self.chat = await create_chat(self.database, [*BACKGROUND_MESSAGES, *messages])
        if embedded:
            await embed_all_pending(self.database, self.models.embedder, [self.chat.key])

    async def ask_question(self, text, audience=OPERATOR, validate_sources=None, **overrides):
        """Return the answer to the question `text` for `audience`."""
        answerer, question = Answerer(self.database, self.models), Question(text, (self.chat,), **overrides)
        return (await answerer.answer_question(audience, question, validate_sources=validate_sources)).answer

    def create_context(self, text, *other_chats):
        """Return the context in which the operator asks `text` in the chat and `other_chats`."""
        return RetrievalContext(self.database, self.models, OPERATOR, Question(text, (self.chat, *other_chats)))

    async def search_message_ids(self, text, **overrides):
        """Return the ranked message ids of an operator's search for `text`."""
        answerer = Answerer(self.database, self.models)
        return get_message_ids(await answerer.search(OPERATOR, Question(text, (self.chat,), **overrides), limit=50))


def get_message_ids(sources):
    """Return the message ids of `sources`, in order."""
    return [message_id for source in sources for message_id in source.message_ids]


def make_settings(fake):
    """Return Settings that point at the `fake` provider server."""
    return Settings(**{name.lower(): value for name, value in fake.environment.items()})


@pytest.fixture
def harness(database, local_models, active_model):
    """Return a RetrievalHarness with the local models."""
    return RetrievalHarness(database, local_models)


@pytest.fixture
async def active_model(database, local_models):
    """Register the local embedder as the active embedding model."""
    async with database.transaction() as tx:
        await tx.execute("INSERT INTO embedding_models (name) VALUES (:name)", name=local_models.embedder.name)


@pytest.mark.parametrize(
    ("question", "embedded"), [("what stops slugs eating lettuce", True), ("keep slugs off lettuce", False)]
)
async def test_reply_with_no_lexical_overlap_is_quoted_with_its_parent(harness, question, embedded):
    await harness.add_messages(*SLUG_THREAD, embedded=embedded)
    answer = await harness.ask_question(question)
    assert (answer.outcome, get_message_ids(answer.sources)) == (Outcome.QUOTED, [11])
    assert answer.sources[0].parent.text == SLUG_THREAD[0].text


async def test_paraphrased_question_is_answered_in_a_small_chat(harness):
    await harness.add_messages(
        make_message(10, "Ben", "What is the wifi password in the workshop?", MINUTES_PER_DAY),
        make_message(11, "Eva", "It is sawdust42, all lower case", MINUTES_PER_DAY + 1, reply_to=10),
    )
    answer = await harness.ask_question("How do I get on the workshop's wifi?")
    assert (answer.outcome, get_message_ids(answer.sources)) == (Outcome.QUOTED, [11])


async def test_an_answer_sent_without_replying_is_found(harness):
    await harness.add_messages(
        make_message(10, "Ana", "Where is the key to the shed?", MINUTES_PER_DAY),
        make_message(11, "Eva", "my beans came up today", MINUTES_PER_DAY + 1),
        make_message(12, "Ben", "Ana, under the blue pot", MINUTES_PER_DAY + 2),
    )
    assert get_message_ids((await harness.ask_question("where can I find the shed key?")).sources)[0] == 12


async def test_a_question_in_another_language_finds_the_answer(harness):
    await harness.add_messages(make_message(10, "Ben", "The key to the shed is under the blue pot", MINUTES_PER_DAY))
    assert get_message_ids((await harness.ask_question("¿Dónde está la llave del cobertizo?")).sources)[0] == 10


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("明天下午我们在温室里种番茄", "温室"),
        ("倉庫の鍵は青い鉢の下です", "鍵"),
        ("Поставил докер на сервер", "docker"),
    ],
)
async def test_words_are_found_inside_any_script(harness, text, word):
    await harness.add_messages(make_message(10, "Chen", text, MINUTES_PER_DAY), embedded=False)
    assert (await harness.search_message_ids(word))[0] == 10


async def test_question_is_unanswered_if_the_chat_has_no_answer(harness):
    await harness.add_messages(*SLUG_THREAD)
    assert not (await harness.ask_question("Which bus goes to the airport?")).is_answered


async def test_duplicate_questions_are_not_an_answer(harness):
    await harness.add_messages(
        make_message(
            10, "Ana", "Does anyone know when the water gets turned on? I want to start planting.", MINUTES_PER_DAY
        ),
        make_message(11, "Eva", "same question", MINUTES_PER_DAY + 1, reply_to=10),
        make_message(12, "Ben", "When is the water turned on?", 3 * MINUTES_PER_DAY),
    )
    assert not (await harness.ask_question("When will the water be turned on?")).is_answered


async def test_a_question_to_the_bot_is_never_cited_but_leads_to_a_members_reply(harness):
    question = replace(SLUG_THREAD[0], text="/ask how do I keep slugs off my lettuce", role=MessageRole.QUESTION_TO_BOT)
    await harness.add_messages(question, make_message(12, "Eva", "the tea is ready", 2 * MINUTES_PER_DAY + 1))
    assert not (await harness.ask_question("how do I keep slugs off my lettuce")).is_answered
    await harness.add_messages(replace(SLUG_THREAD[1], id=13))
    assert get_message_ids((await harness.ask_question("how do I keep slugs off my lettuce")).sources) == [13]


async def test_an_excluded_question_does_not_lead_to_its_reply(harness):
    await harness.add_messages(*SLUG_THREAD)
    assert not (await harness.ask_question(SLUG_THREAD[0].text, excluded_message_id=10)).is_answered


async def test_newer_of_two_answers_ranks_first(harness):
    await harness.add_messages(
        make_message(10, "Ana", "What is the code for the main gate?", MINUTES_PER_DAY),
        make_message(11, "Ben", "It's 4412", MINUTES_PER_DAY + 1, reply_to=10),
        make_message(12, "Eva", "The main gate code has changed to 9035", 90 * MINUTES_PER_DAY),
    )
    assert get_message_ids((await harness.ask_question("what's the gate code?")).sources)[:2] == [12, 11]


@pytest.mark.parametrize("feedback", ["thanks", "reactions", "pin"])
async def test_answer_with_positive_feedback_ranks_first(harness, feedback):
    endorsed = make_message(
        11, "Ben", "Try beer traps", 2 * MINUTES_PER_DAY + 2, reply_to=10, reactions=9 * (feedback == "reactions")
    )
    other = make_message(12, "Eva", "Try beer traps", 2 * MINUTES_PER_DAY + 2, reply_to=10)
    thanks = [make_message(13, "Ana", "Thanks!", 2 * MINUTES_PER_DAY + 9, reply_to=11)] * (feedback == "thanks")
    await harness.add_messages(SLUG_THREAD[0], endorsed, other, *thanks)
    async with harness.database.transaction() as tx:
        await pin_messages(tx, harness.chat.key, [11] * (feedback == "pin"))
    assert (await harness.search_message_ids("slugs on lettuce"))[:2] == [11, 12]


async def test_spam_and_bot_boilerplate_are_excluded_and_duplicates_collapse_to_the_newest(harness):
    notice = "Reminder: the water is shut off every night at ten o'clock"
    await harness.add_messages(
        *(make_message(id, "Ana", notice, id * MINUTES_PER_DAY) for id in range(10, 60)),
        make_message(70, "Chen", "Water shut off? Earn $500 a day from home, guaranteed! DM me", 70 * MINUTES_PER_DAY),
        replace(
            make_message(71, "Eva", "Welcome, Sam! Please water your plot", 71 * MINUTES_PER_DAY),
            sender_name="GreeterBot",
            sender_id=7,
        ),
    )
    assert await harness.search_message_ids("water shut off") == [59]


TOMATO_MESSAGES = [
    make_message(10, "Ben", "Tomatoes want a deep watering twice a week", MINUTES_PER_DAY, topic=5),
    make_message(11, "Елисей Котов", "Tomatoes do best with seaweed feed", 40 * MINUTES_PER_DAY, sender_handle="kotov"),
    make_message(12, "Eva", "Tomatoes should be pinched out in June", 100 * MINUTES_PER_DAY),
]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What did Ben say about tomatoes?", 10),
        ("Что, по словам Елисея, нужно для tomatoes?", 11),
        ("@kotov on tomatoes", 11),
        ("tomato advice in April 2026", 11),
        ("tomato advice last week", 12),
        ("tomatoes, in the Watering topic", 10),
    ],
)
async def test_person_period_or_topic_in_the_question_breaks_ties(harness, question, expected):
    await harness.add_messages(*TOMATO_MESSAGES)
    async with harness.database.transaction() as tx:
        await upsert_topic(tx, harness.chat.key, 5, "Watering")
    assert (await harness.search_message_ids(question, asked_at=START + timedelta(days=106)))[0] == expected


async def test_soft_filter_never_empties_the_results(harness):
    await harness.add_messages(*SLUG_THREAD)
    assert 11 in await harness.search_message_ids("What did Dmitri say about slugs on lettuce in 2019?")


async def test_explicit_filters_are_strict(harness):
    await harness.add_messages(*TOMATO_MESSAGES)
    assert await harness.search_message_ids("tomatoes", filters=QuestionFilters(person="eva")) == [12]
    assert await harness.search_message_ids("tomatoes", filters=QuestionFilters(until=START + timedelta(days=20))) == [
        10
    ]
    with pytest.raises(BackscrollError, match="Nobody called 'Zed'"):
        await harness.search_message_ids("tomatoes", filters=QuestionFilters(person="Zed"))


async def test_members_cannot_filter_by_an_exporters_contact_names(harness):
    await harness.add_messages(
        *TOMATO_MESSAGES, make_message(13, "Ana", "Tomatoes split after rain", 120 * MINUTES_PER_DAY, live=True)
    )
    answerer, members = Answerer(harness.database, harness.models), Audience.from_chats(harness.chat.key)

    def make_person_query(person):
        return Question("tomatoes", (harness.chat,), filters=QuestionFilters(person=person))

    assert get_message_ids(await answerer.search(members, make_person_query("Ana"), limit=5)) == [13]
    with pytest.raises(BackscrollError, match="Nobody called"):
        await answerer.search(members, make_person_query("Eva"), limit=5)


async def test_follow_up_is_searched_with_the_previous_question(harness):
    await harness.add_messages(
        make_message(10, "Ben", "Roses are pruned in February", MINUTES_PER_DAY),
        make_message(11, "Eva", "Apple trees are pruned in January", 2 * MINUTES_PER_DAY),
        make_message(12, "Ana", "Apple trees need a stake", 3 * MINUTES_PER_DAY),
    )
    answer = await harness.ask_question("and apple trees?", history=(Exchange("When do I prune roses?", ""),))
    assert 11 in get_message_ids(answer.sources)[:2]


async def test_another_chats_audience_finds_nothing(harness):
    await harness.add_messages(*SLUG_THREAD)
    assert (await harness.ask_question("slugs on lettuce", Audience.from_chats(harness.chat.key + 1))).sources == ()


async def test_source_rejected_by_validation_is_not_shown(harness):
    async def validate_sources(sources):
        return [source for source in sources if 11 not in source.message_ids]

    await harness.add_messages(*SLUG_THREAD)
    assert 11 not in get_message_ids(
        (await harness.ask_question("what stops slugs eating lettuce", validate_sources=validate_sources)).sources
    )


async def test_with_every_hosted_model_failing_the_messages_are_still_quoted(harness):
    await harness.add_messages(*SLUG_THREAD, embedded=False)
    with openai.FakeOpenAI() as server, cohere.FakeCohere() as rerank_server:
        server.outage, rerank_server.outage = openai.NO_QUOTA, cohere.SERVER_ERROR
        model = LanguageModel(make_settings(server))
        harness.models = AnsweringModels(
            OpenAIEmbedder(make_settings(server), "text-embedding-3-small"),
            CohereReranker(make_settings(rerank_server)),
            model,
            model,
        )
        answer = await harness.ask_question("keep slugs off lettuce")
    assert (answer.outcome, get_message_ids(answer.sources)) == (Outcome.QUOTED, [11])


async def test_question_search_runs_concurrently_with_hyde_generation(harness, monkeypatch):
    await harness.add_messages(make_message(10, "Ben", "Neem oil cleared the aphids for me", MINUTES_PER_DAY))
    search_started, embed = threading.Event(), harness.models.embedder.embed_queries
    monkeypatch.setattr(harness.models.embedder, "embed_queries", lambda texts: search_started.set() or embed(texts))

    def build_reply(request):
        if "response_format" in request.body:
            assert search_started.wait(5)
            return '{"hypothetical": "Those are aphids, spray them with neem oil"}'
        return openai.quote_first_source(request)

    with openai.FakeOpenAI(build_reply) as server:
        model = LanguageModel(make_settings(server))
        harness.models = replace(harness.models, writer=model, planner=model)
        answer = await harness.ask_question("tiny green bugs all over my roses, what helps?")
    assert (answer.outcome, get_message_ids(answer.sources)) == (Outcome.WRITTEN, [10])
    assert len(server.chat_requests) == 2


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [("Use salt.", Outcome.QUOTED), ("Use salt [7].", Outcome.QUOTED), ("NO_ANSWER", Outcome.UNSURE)],
)
async def test_uncited_model_reply_falls_back_to_quotes(harness, reply, outcome):
    await harness.add_messages(*SLUG_THREAD)
    with openai.FakeOpenAI(lambda request: reply) as server:
        harness.models = replace(harness.models, writer=LanguageModel(make_settings(server)))
        answer = await harness.ask_question("what stops slugs eating lettuce")
    assert (answer.outcome, answer.text, get_message_ids(answer.sources)[0]) == (outcome, None, 11)


def get_matched_ids(candidate_set):
    """Return the message ids of the passages in `candidate_set`."""
    return set(get_message_ids(candidate_set.passages.values()))


async def test_merging_unites_the_matches_of_several_searches_and_changes_neither(harness):
    await harness.add_messages(embedded=False)
    context, chat = harness.create_context("compost or wheelbarrow"), harness.chat
    compost = await retrieve_candidates(context, Query("compost"))
    wheelbarrow = await retrieve_candidates(context, Query("wheelbarrow"), compost)
    merged = merge_candidates(compost, wheelbarrow, compost)
    assert [get_matched_ids(result[chat]) for result in (compost, wheelbarrow, merged)] == [{1}, {4}, {1, 4}]
    assert [query.text for query in merged[chat].queries] == ["compost", "wheelbarrow"]
    assert {1, 4} <= set(get_message_ids(candidate.passage for candidate in await rank_candidates(context, merged)))
    assert get_matched_ids(merged[chat]) == {1, 4}


async def test_merging_keeps_chats_apart(harness):
    await harness.add_messages(embedded=False)
    other_chat = await create_chat(harness.database, [make_message(4, "Ben", "Turn the compost weekly")], bare_id=2)
    merged = merge_candidates(
        await retrieve_candidates(harness.create_context("wheelbarrow"), Query("wheelbarrow")),
        await retrieve_candidates(harness.create_context("compost", other_chat), Query("compost")),
    )
    assert {chat: get_matched_ids(merged[chat]) for chat in merged} == {harness.chat: {1, 4}, other_chat: {4}}


async def test_features_depend_on_query_roles_and_not_on_merge_order(harness):
    await harness.add_messages(*SLUG_THREAD)
    context = harness.create_context("what stops slugs eating lettuce")
    question = await retrieve_candidates(context, Query(context.question.text))
    hypothetical = await retrieve_candidates(context, Query("Eva said copper tape", QueryRole.HYPOTHETICAL_ANSWER))
    assert not hypothetical[harness.chat].filters.soft.sender_ids

    async def collect_features(*results):
        candidates = await collect_passage_candidates(context, merge_candidates(*results))
        return {candidate.passage.message_ids[0]: candidate.features for candidate in candidates}

    features = await collect_features(question, hypothetical)
    assert features == await collect_features(hypothetical, question)
    assert features[11]["like_hypothetical"] > 0 > features[10]["like_hypothetical"]
    with pytest.raises(ValueError, match="role QUESTION"):
        await rank_candidates(context, hypothetical)


async def test_no_passage_is_loaded_twice(harness, monkeypatch):
    await harness.add_messages(*SLUG_THREAD)
    loaded_ids, load_passages = [], ChatIndexReader.load_passages

    def record_load(reader, model_name, passage_ids):
        loaded_ids.extend(passage_ids)
        return load_passages(reader, model_name, passage_ids)

    monkeypatch.setattr(ChatIndexReader, "load_passages", record_load)
    context = harness.create_context("slugs on lettuce")
    question = await retrieve_candidates(context, Query(context.question.text))
    hypothetical = await retrieve_candidates(context, Query("copper tape", QueryRole.HYPOTHETICAL_ANSWER), question)
    await rank_candidates(context, merge_candidates(question, hypothetical))
    assert len(loaded_ids) == len(set(loaded_ids)) == len(BACKGROUND_MESSAGES + SLUG_THREAD)
