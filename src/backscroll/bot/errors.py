"""Classifies errors as transient, and formats them without the message text or token that they may contain."""

import traceback
from pathlib import Path

from aiogram.exceptions import ClientDecodeError, TelegramAPIError, TelegramNetworkError

from backscroll.bot.telegram.client import TRANSIENT_API_ERRORS
from backscroll.core.errors import BackscrollError
from backscroll.storage.db.database import DatabaseUnavailableError

TRANSIENT_ERRORS = (*TRANSIENT_API_ERRORS, DatabaseUnavailableError, ConnectionError, TimeoutError)
"""Errors after which the same work should be retried."""


def format_error(error: BaseException) -> str:
    """Return a one-line description of `error` that is safe to log.

    An unexpected error is given as its type and last stack frames, since its text may quote a message.
    """
    if isinstance(error, BackscrollError):
        return str(error)
    if isinstance(error, TelegramNetworkError):
        return "Telegram cannot be reached"
    if isinstance(error, ClientDecodeError):
        return "Telegram sent a malformed response"
    if isinstance(error, TelegramAPIError):
        return f"Telegram answered {error.method.__api_method__} with {error.message!r}"
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if "backscroll" in Path(frame.filename).parts
    ]
    locations = " > ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[-4:])
    return f"{type(error).__name__} at {locations}"
