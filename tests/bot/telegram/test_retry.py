"""The client's retries, against the fake Bot API."""

import pytest
from aiogram.exceptions import TelegramBadRequest, TelegramServerError
from tenacity import wait_fixed

from backscroll.bot.telegram.client import TRANSIENT_API_ERRORS, TelegramClient, call_with_retry
from backscroll.bot.telegram.retry import create_retrying
from tests.fakes.telegram import FakeTelegram
from tests.fakes.telegram_text import BotApiError

SERVER_ERROR = BotApiError("Bad Gateway", 502)


@pytest.fixture
def telegram():
    """Yield a fake Telegram server without a bot."""
    with FakeTelegram() as telegram:
        yield telegram


@pytest.fixture
async def client(telegram):
    """Yield a client of `telegram`."""
    client = TelegramClient(telegram.token, telegram.url)
    yield client
    await client.close()


async def test_a_transient_error_is_retried_once_per_delay(telegram, client):
    telegram.fail_calls("getMe", SERVER_ERROR, times=5)
    with pytest.raises(TelegramServerError):
        await call_with_retry(client.get_me, (0, 0))
    assert len(telegram.get_calls("getMe")) == 3
    assert (await call_with_retry(client.get_me, (0, 0))).id == telegram.bot["id"]


async def test_a_permanent_error_is_not_retried(telegram, client):
    telegram.fail_calls("getMe", BotApiError("invalid"))
    with pytest.raises(TelegramBadRequest):
        await call_with_retry(client.get_me, (0, 0))


async def test_retry_after_overrides_the_backoff(telegram, client):
    telegram.fail_calls("getMe", SERVER_ERROR)
    telegram.fail_calls("getMe", BotApiError("retry after 1", 429, retry_after=1))
    delays = []
    retrying = create_retrying(TRANSIENT_API_ERRORS, wait_fixed(0.01), on_retry=lambda _, delay: delays.append(delay))
    await retrying(client.get_me)
    assert delays == [0.01, 1]
