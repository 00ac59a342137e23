"""The fake must reject what Telegram rejects; the other bot tests depend on it."""

import pytest

from tests.fakes.telegram import FakeTelegram
from tests.fakes.telegram_text import BotApiError


@pytest.fixture
def send_message():
    """Return a function that calls sendMessage in a forum, with its keyword arguments overriding the defaults."""
    telegram = FakeTelegram()
    ann = telegram.create_user("Ann")
    group = telegram.create_group("Bakers", ann, forum=True)
    group.add_bot(ann, admin=False)
    return lambda **params: telegram.call_method("sendMessage", {"chat_id": group.id, "text": "x" * 200} | params)


def make_link_entity(offset, path_length=1):
    """Return a one-character text_link entity at `offset`."""
    return {"type": "text_link", "offset": offset, "length": 1, "url": "https://t.me/" + "a" * path_length}


@pytest.mark.parametrize(
    ("params", "expected_error"),
    [
        ({"text": "x" * 4097}, "too long"),
        ({"entities": [make_link_entity(offset, 200) for offset in range(60)]}, "ENTITIES_TOO_LONG"),
        ({"text": "🔥", "entities": [make_link_entity(0)]}, "UTF-16"),
        ({"text": "a<br>b", "parse_mode": "HTML"}, "Unsupported start tag"),
        ({"text": "a < b", "parse_mode": "HTML"}, "Unsupported start tag"),
        ({"text": "<b>a", "parse_mode": "HTML"}, "end tag"),
        ({"message_thread_id": 1}, "thread not found"),
        ({"reply_parameters": {"message_id": 99}}, "not found"),
        ({"reply_markup": {"inline_keyboard": [[{"text": "a", "callback_data": "x" * 65}]]}}, "BUTTON_DATA_INVALID"),
        ({"ephemeral_message_parameters": {"receiver_user_id": 100_000}}, "not enough rights"),
    ],
)
def test_an_invalid_message_is_rejected(send_message, params, expected_error):
    with pytest.raises(BotApiError, match=expected_error):
        send_message(**params)


def test_entities_after_the_first_hundred_are_dropped(send_message):
    assert len(send_message(entities=[make_link_entity(offset) for offset in range(120)])["entities"]) == 100


def test_exceeding_the_rate_limit_returns_retry_after(send_message):
    with pytest.raises(BotApiError) as raised:
        for _ in range(10):
            send_message()
    assert (raised.value.code, raised.value.parameters["retry_after"] > 0) == (429, True)
