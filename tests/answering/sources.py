"""Question and source builders for the tests of the language model stages."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime

from backscroll.core.models.answers import Question, Source
from backscroll.core.models.records import Chat, ChatKind
from backscroll.core.settings import Settings
from backscroll.providers.llm.client import LanguageModel
from tests.fakes.openai import API_KEY, FakeOpenAI

CHAT = Chat(1, -1000000000001, "Home servers", ChatKind.SUPERGROUP)


def make_source(text, *, chat=CHAT, author="Ada", parent=None):
    """Return a Source with `text`; `parent` is the text of the message that it replies to."""
    return Source(chat, (7,), 0, 5, author, datetime(2024, 3, 9, 12, tzinfo=UTC), text, parent and make_source(parent))


def make_question(text, **overrides):
    """Return a Question about CHAT, asked at a fixed time."""
    return Question(text, (CHAT,), datetime(2024, 6, 5, 23, tzinfo=UTC), **overrides)


@asynccontextmanager
async def serve_fake_model(text):
    """Yield a fake OpenAI server that always replies with `text`, and a LanguageModel connected to it."""
    with FakeOpenAI(lambda _: text) as server:
        model = LanguageModel(
            Settings(_env_file=None, openai_base_url=server.url, openai_api_key=API_KEY, llm_model=None)
        )
        yield server, model
        await model.close()
