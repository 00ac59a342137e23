"""The retry policy of the background indexing loops."""

import logging

lazy from tenacity import AsyncRetrying, RetryCallState, wait_exponential

from backscroll.core.errors import BackscrollError

log = logging.getLogger(__name__)


def retry_with_backoff(operation: str, initial_delay: float, max_delay: float) -> AsyncRetrying:
    """Return an iterator of attempts that retries any Exception forever, and logs each as a failure of `operation`.

    The delay doubles from `initial_delay` up to `max_delay` seconds.
    """

    def log_attempt(state: RetryCallState) -> None:
        log_retry(operation, state.upcoming_sleep, state.outcome.exception() if state.outcome else None)

    return AsyncRetrying(wait=wait_exponential(initial_delay, max_delay), before_sleep=log_attempt)


def log_retry(operation: str, delay: float, error: BaseException | None) -> None:
    """Log that `operation` failed. An unexpected `error` is logged by type only: its message may hold chat text."""
    cause = error if isinstance(error, BackscrollError) else type(error).__name__
    log.warning("%s failed; retrying in %d s: %s", operation, delay, cause)
