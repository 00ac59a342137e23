"""Bots start slowly, so tests share them; each test creates its own chats and users."""

import pytest

from tests.bot.process import BotProcess, find_error_lines
from tests.fakes.cohere import FakeCohere
from tests.fakes.loopback import split_words
from tests.fakes.openai import FakeOpenAI, quote_first_source
from tests.fakes.telegram import FakeTelegram

OWNER_ID = 7


def score_relevance(query, document):
    """Return a score near 1 if `document` has half of the long words of `query`, else near 0, like a real reranker."""
    query_words, document_words = ({word for word in split_words(text) if len(word) > 3} for text in (query, document))
    return 0.995 if len(query_words & document_words) >= max(1, len(query_words) / 2) else 0.001


@pytest.fixture(scope="session")
def shared_openai():
    """Yield the session's fake OpenAI server."""
    with FakeOpenAI() as server:
        yield server


@pytest.fixture
def openai(shared_openai):
    """Yield the fake OpenAI server with no recorded requests; reset its reply and outage afterwards."""
    shared_openai.requests.clear()
    yield shared_openai
    shared_openai.reply, shared_openai.outage = quote_first_source, None


@pytest.fixture(scope="session")
def cohere():
    """Yield the session's fake Cohere server."""
    with FakeCohere(score_relevance) as server:
        yield server


@pytest.fixture(scope="session")
def hosted_settings(shared_openai, cohere):
    """Return the settings of a bot that uses the fake providers and loads no local model."""
    return shared_openai.environment | cohere.environment | {"EMBEDDING_MODEL": "openai:text-embedding-3-small"}


@pytest.fixture(scope="session")
def shared_bot(create_database, hosted_settings):
    """Yield the session's bot with hosted models."""
    settings = hosted_settings | {"OPEN_TO_ALL": 1, "OWNER_IDS": OWNER_ID, "FETCHABLE_NETWORKS": "127.0.0.1"}
    with (
        FakeTelegram() as telegram,
        BotProcess(telegram, create_database(), **settings) as bot,
    ):
        bot.set_rate_limits(enabled=False)
        bot.owner = telegram.create_user("Olga", id=OWNER_ID)
        bot.owner.ask("/start")
        yield bot


@pytest.fixture
def bot(shared_bot, openai):
    """Yield the shared bot that uses the fake OpenAI and Cohere servers and is open to all groups."""
    yield from _yield_and_check_log(shared_bot)


@pytest.fixture(scope="session")
def shared_local_bot(create_database):
    """Yield the session's bot with local models."""
    with FakeTelegram() as telegram, BotProcess(telegram, create_database()) as bot:
        bot.set_rate_limits(enabled=False)
        bot.owner = telegram.create_user("Olga")
        bot.owner.ask(bot.claim_commands[0])
        bot.join_group("The first group", bot.owner)
        yield bot


@pytest.fixture
def local_bot(shared_local_bot):
    """Yield the shared bot with only BOT_TOKEN set: local models, no LLM, and an `owner` who claimed it by link."""
    yield from _yield_and_check_log(shared_local_bot)


def _yield_and_check_log(bot):
    """Yield `bot`, then assert that it logged no error, such as a dead-lettered task, during the test."""
    log_offset = len(bot.log)
    yield bot
    bot.wait_until_idle()
    new_log = bot.log[log_offset:]
    print(new_log)
    assert find_error_lines(new_log) == []


@pytest.fixture
def rate_limits(bot):
    """Enable the send rate limits of the shared bot during the test."""
    bot.set_rate_limits(enabled=True)
    yield
    bot.set_rate_limits(enabled=False)


@pytest.fixture
def telegram(bot):
    """Return the bot's fake Telegram server."""
    return bot.telegram


@pytest.fixture
def ann(telegram):
    """Return a new user named Ann."""
    return telegram.create_user("Ann")


@pytest.fixture
def ben(telegram):
    """Return a new user named Ben."""
    return telegram.create_user("Ben")


@pytest.fixture
def cat(telegram):
    """Return a new user named Cat."""
    return telegram.create_user("Cat")


@pytest.fixture
def group(bot, ann, ben, cat):
    """Return a group created by Ann, with Ben and Cat as members and the bot as an admin."""
    return bot.join_group("Bakers", ann, [ben, cat])
