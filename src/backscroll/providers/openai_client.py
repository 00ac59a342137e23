"""The client for OpenAI or a compatible server, with retries and error translation."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

import httpx2
import openai

from backscroll.core.errors import ProviderError
from backscroll.core.metrics import PROVIDER_ERRORS
from backscroll.core.settings import Settings
from backscroll.providers.llm.tokens import start_loading_encoding

_OPENAI_URL = "https://api.openai.com/v1"
_BILLING_ERROR_CODES = ("insufficient_quota", "credit_balance_exhausted", "spend_limit_exceeded", "billing_not_active")
_RETRY_DELAY_SECONDS = 0.3
_CONNECT_TIMEOUT_SECONDS = 5
_MAX_REPORTED_TOKENS = 400_000
"""More than any of Backscroll's requests can use."""
_MALFORMED_RESPONSE_ERRORS = (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError)


class OpenAIServer:
    """A configured OpenAI SDK client for one server."""

    def __init__(self, settings: Settings, timeout: float) -> None:
        if not settings.has_language_model:
            raise ProviderError("An OpenAI model needs OPENAI_API_KEY or OPENAI_BASE_URL.")
        url = settings.openai_base_url or _OPENAI_URL
        self.is_openai = url == _OPENAI_URL
        self._display_name = "OpenAI" if self.is_openai else "The server at OPENAI_BASE_URL"
        # Someone who runs their own server may want nothing to reach OpenAI, not even a download.
        self._should_load_encoding = self.is_openai
        self.client = openai.AsyncOpenAI(
            # The SDK requires a key, which local servers ignore.
            api_key=settings.openai_api_key.get_secret_value() if settings.openai_api_key else "none",
            base_url=url,
            timeout=openai.Timeout(timeout, connect=_CONNECT_TIMEOUT_SECONDS),
            # The SDK would retry an exhausted quota, and wait up to two minutes when told to.
            max_retries=0,
        )

    async def call_with_retry[Reply](self, request: Callable[[], Awaitable[Reply]]) -> Reply:
        """Await `request()` and return its result, retrying once after a transient error."""
        if self._should_load_encoding:
            self._should_load_encoding = False
            start_loading_encoding()
        try:
            return await request()
        except openai.APIError as error:
            if not _is_transient_error(error):
                raise
            PROVIDER_ERRORS.record("openai", _classify_error(error, "")[0])
        await asyncio.sleep(_RETRY_DELAY_SECONDS)
        return await request()

    @contextmanager
    def translate_errors(self, model: str) -> Iterator[None]:
        """Convert SDK errors and malformed responses in the block to ProviderError, and count them.

        The server's error message is dropped, because it can quote the key or the prompt.
        """
        try:
            yield
        except asyncio.CancelledError:
            # The caller's deadline usually comes before the client's own.
            PROVIDER_ERRORS.record("openai", "timeout")
            raise
        # The SDK does not validate replies, so a malformed one fails only when it is read.
        except (openai.OpenAIError, httpx2.HTTPError, *_MALFORMED_RESPONSE_ERRORS) as error:
            kind, cause = _classify_error(error, model)
            PROVIDER_ERRORS.record("openai", kind)
            raise ProviderError(f"{self._display_name} {cause}.") from None


def get_reported_tokens(usage: object, field: str) -> int:
    """Return the token count `field` of `usage`; 0 if it is missing or implausible.

    One implausible count would exhaust the daily budget.
    """
    count = getattr(usage, field, None)
    return count if isinstance(count, int) and 0 < count <= _MAX_REPORTED_TOKENS else 0


def _is_billing_error(error: openai.APIError) -> bool:
    """Return whether `error` reports an exhausted quota or a billing problem."""
    return any(code in f"{error.type} {error.code}" for code in _BILLING_ERROR_CODES)


def _is_transient_error(error: openai.APIError) -> bool:
    """Return whether `error` is a connection, rate limit or server error, other than a timeout or billing error."""
    transient_errors = (openai.APIConnectionError, openai.RateLimitError, openai.InternalServerError)
    return (
        isinstance(error, transient_errors)
        and not isinstance(error, openai.APITimeoutError)
        and not _is_billing_error(error)
    )


def _classify_error(error: Exception, model: str) -> tuple[str, str]:
    """Return the metric label and the user-facing cause for `error`."""
    match error:
        case openai.APITimeoutError() | httpx2.TimeoutException():
            return "timeout", "took too long"
        case openai.APIConnectionError():
            return "unreachable", "cannot be reached"
        case openai.APIError() if _is_billing_error(error):
            return "quota", "says that the account's quota is used up: check its billing"
        case openai.AuthenticationError() | openai.PermissionDeniedError():
            return "refused", "refused the key: check OPENAI_API_KEY"
        case openai.NotFoundError():
            return "refused", f"does not know the model {model}: check its name, and that a base URL ends in /v1"
        case openai.RateLimitError():
            return "rate_limit", "is limiting the rate of requests"
        case openai.APIStatusError():
            return "server" if error.status_code >= 500 else "refused", f"failed with HTTP status {error.status_code}"
        case openai.OpenAIError() | httpx2.HTTPError():
            return "server", "interrupted its response"
        case _:
            return "nonsense", "sent a malformed response"
