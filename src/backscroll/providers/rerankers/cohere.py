"""Reranks with Cohere's API."""

import asyncio
import math
from collections.abc import Sequence

import cohere
import httpx
from cohere.core.api_error import ApiError
from cohere.core.parse_error import ParsingError

from backscroll.core.errors import ProviderError
from backscroll.core.masking.masks import mask_credentials
from backscroll.core.metrics import PROVIDER_ERRORS
from backscroll.core.settings import Settings

DEFAULT_MODEL = "rerank-v5.0-fast"

_TIMEOUT_SECONDS = 10
_PROBABILITY_EPSILON = 1e-6
_ERRORS_BY_STATUS = {
    **dict.fromkeys((401, 403, 498), ("refused", "refused the key: check COHERE_API_KEY")),
    402: ("quota", "says that the account's quota is used up: check its billing"),
    404: ("refused", "does not know the model: check RERANK_MODEL"),
    429: ("rate_limit", "is limiting the rate of requests (a trial key allows 10 a minute and 1,000 a month)"),
}


class CohereReranker:
    """A Reranker that calls Cohere's API."""

    def __init__(self, settings: Settings) -> None:
        if settings.cohere_api_key is None:
            raise ProviderError("Cohere needs COHERE_API_KEY.")
        self._model = (settings.rerank_model or DEFAULT_MODEL).removeprefix("cohere:")
        self.name = f"cohere:{self._model}"
        self._http = httpx.AsyncClient()
        self._client = cohere.AsyncClientV2(
            settings.cohere_api_key.get_secret_value(),
            base_url=settings.co_api_url,
            timeout=_TIMEOUT_SECONDS,
            # A user is waiting, and the search can continue without reranking.
            max_retries=0,
            httpx_client=self._http,
        )

    async def score(self, question: str, texts: Sequence[str]) -> list[float]:
        """Return the log-odds that each of `texts` is relevant to `question`. Raise ProviderError on failure."""
        if not texts:
            return []
        # Cohere's error messages are dropped, because they can quote the key or a message.
        try:
            response = await self._client.rerank(
                model=self._model, query=mask_credentials(question), documents=[text.strip() or "-" for text in texts]
            )
            by_index = {result.index: result.relevance_score for result in response.results}
            return [_to_log_odds(by_index[index]) for index in range(len(texts))]
        except asyncio.CancelledError:
            PROVIDER_ERRORS.record("cohere", "timeout")
            raise
        except ApiError as error:
            kind, cause = _classify_status(error.status_code or 0)
        except httpx.TimeoutException:
            kind, cause = "timeout", "took too long"
        except httpx.HTTPError:
            kind, cause = "unreachable", "cannot be reached"
        except ParsingError, ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError:
            kind, cause = "nonsense", "sent a malformed response"
        PROVIDER_ERRORS.record("cohere", kind)
        raise ProviderError(f"Cohere {cause}.")

    async def close(self) -> None:
        """Close the HTTP client."""
        await self._http.aclose()


def _classify_status(status: int) -> tuple[str, str]:
    """Return the metric label and the user-facing cause for the HTTP `status`."""
    kind = "server" if status >= 500 else "refused" if status >= 400 else "nonsense"
    return _ERRORS_BY_STATUS.get(status, (kind, f"sent no scores (HTTP status {status})"))


def _to_log_odds(probability: float) -> float:
    """Return the logit of `probability`, clamped to be finite. Raise ValueError if it is outside [0, 1]."""
    if not 0 <= probability <= 1:
        raise ValueError(f"probability must be in [0, 1], got {probability!r}")
    probability = min(max(probability, _PROBABILITY_EPSILON), 1 - _PROBABILITY_EPSILON)
    return math.log(probability / (1 - probability))
