"""Fixtures that share one bot with a Mini App and one `backscroll web`, on the same database."""

import socket
from urllib.parse import urlsplit

import pytest

from tests.bot.conftest import score_relevance
from tests.bot.process import BotProcess
from tests.fakes.cohere import FakeCohere
from tests.fakes.openai import FakeOpenAI
from tests.fakes.telegram import FakeTelegram
from tests.web.server import ApiClient, run_web_server, sign_init_data


@pytest.fixture(scope="session")
def fake_openai():
    """Yield the fake OpenAI server, with the bot's settings for both fake providers in `settings`."""
    with FakeOpenAI() as openai, FakeCohere(score_relevance) as cohere:
        openai.settings = openai.environment | cohere.environment | {"EMBEDDING_MODEL": "openai:text-embedding-3-small"}
        yield openai


@pytest.fixture(scope="session")
def app(create_database, fake_openai):
    """Yield a bot that serves the Mini App, and assert afterwards that it logged no failure."""
    with socket.socket() as probe_socket:
        probe_socket.bind(("127.0.0.1", 0))
        port = probe_socket.getsockname()[1]
    settings = {"PUBLIC_URL": "https://bot.invalid", "LISTEN_PORT": port, "OPEN_TO_ALL": 1, "QUESTIONS_PER_PERSON": 8}
    with FakeTelegram() as telegram, BotProcess(telegram, create_database(), **fake_openai.settings, **settings) as bot:
        telegram.webhook_port = bot.port = port
        telegram.wait_for(lambda: telegram.webhook, "the webhook")
        bot.make_client = lambda user, **options: ApiClient(
            port, f"tma {sign_init_data(user, telegram.token, **options)}"
        )
        yield bot
        assert "failed with" not in bot.log and "Traceback" not in bot.log


@pytest.fixture(scope="session")
def login_url(app):
    """Yield the login URL of a `backscroll web` process on the bot's database."""
    with run_web_server(app.settings) as url:
        yield url


@pytest.fixture
def operator_client(login_url):
    """Return a client of `backscroll web`, authenticated as the operator."""
    return ApiClient(urlsplit(login_url).port, f"Bearer {login_url.partition('#key=')[2]}")


@pytest.fixture
def ann(app):
    """Return a new user named Ann."""
    return app.telegram.create_user("Ann")


@pytest.fixture
def ben(app):
    """Return a new user named Ben."""
    return app.telegram.create_user("Ben")


@pytest.fixture
def group(app, ann, ben):
    """Return a group with one thread: Ben's question about the oven and the answer of Ann, its admin."""
    group = app.join_group("Bakers", ann, [ben])
    group.question = group.post_message(ben, "When is the oven booked?", age_seconds=600)
    group.answer = group.post_message(ann, "The oven is booked on Fridays", reply_to=group.question, age_seconds=500)
    group.post_message(ben, "Thanks!", reply_to=group.answer, age_seconds=400)
    group.path = f"chats/{group.id}"
    app.wait_until_idle()
    return group
