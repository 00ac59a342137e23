"""The retry policy for work that calls the Bot API: back off, unless Telegram states a retry_after."""

from collections.abc import Callable

from aiogram.exceptions import TelegramRetryAfter
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, stop_never


def create_retrying(
    error_types: tuple[type[Exception], ...],
    backoff: Callable[[RetryCallState], float],
    *,
    stop: Callable[[RetryCallState], bool] = stop_never,
    on_retry: Callable[[BaseException, float], None] = lambda error, delay_seconds: None,
) -> AsyncRetrying:
    """Return the attempts of one operation, which retry `error_types` and re-raise the last error at `stop`.

    The delay is the error's retry_after if it has one, else `backoff`. `on_retry` gets the error and that delay.
    """

    def get_delay(state: RetryCallState) -> float:
        error = get_error(state)
        return error.retry_after if isinstance(error, TelegramRetryAfter) else backoff(state)

    return AsyncRetrying(
        retry=retry_if_exception_type(error_types),
        wait=get_delay,
        stop=stop,
        before_sleep=lambda state: on_retry(get_error(state), state.upcoming_sleep),
        reraise=True,
    )


def get_error(state: RetryCallState) -> BaseException:
    """Return the error of the attempt that just failed."""
    error = state.outcome.exception() if state.outcome else None
    assert error is not None
    return error
