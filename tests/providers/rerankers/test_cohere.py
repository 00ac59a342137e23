"""The Cohere reranker, against a fake server."""

import pytest

from backscroll.core.errors import ProviderError
from backscroll.core.settings import Settings
from backscroll.providers.rerankers.cohere import CohereReranker
from tests.fakes.cohere import API_KEY, RATE_LIMITED, SERVER_ERROR, FakeCohere, make_error
from tests.fakes.loopback import DISCONNECT, MALFORMED_RESPONSE, FakeResponse


@pytest.fixture
def server():
    """Yield a fake Cohere server."""
    with FakeCohere() as server:
        yield server


@pytest.fixture
async def reranker(server):
    """Yield a CohereReranker connected to `server`."""
    reranker = CohereReranker(
        Settings(_env_file=None, co_api_url=server.url, cohere_api_key=API_KEY, rerank_model=None)
    )
    yield reranker
    await reranker.close()


async def test_scores_are_finite_log_odds_in_the_order_of_the_texts(reranker):
    scores = await reranker.score("red apple", ["", "red car", "red apple"])
    assert scores == pytest.approx([-13.8, 0, 13.8], abs=0.1)


async def test_empty_input_sends_no_request(server, reranker):
    assert await reranker.score("red apple", []) == []
    assert not server.requests


def make_score_response(value):
    """Return a 200 response with one result whose relevance score is `value`."""
    return FakeResponse(200, {"results": [{"index": 0, "relevance_score": value}]})


@pytest.mark.parametrize(
    ("fault", "expected_error", "kind"),
    [
        (RATE_LIMITED, "rate", "rate_limit"),
        (SERVER_ERROR, "500", "server"),
        (make_error(401, "confidential"), "COHERE_API_KEY", "refused"),
        (make_error(498, "confidential"), "COHERE_API_KEY", "refused"),
        (make_error(402, "confidential"), "quota", "quota"),
        (DISCONNECT, "reached", "unreachable"),
        (MALFORMED_RESPONSE, "no scores", "nonsense"),
        (FakeResponse(200, {"results": []}), "malformed", "nonsense"),
        (FakeResponse(200, b"[" * 100_000), "malformed", "nonsense"),
        (make_score_response("confidential"), "malformed", "nonsense"),
        (make_score_response(7.5), "malformed", "nonsense"),
    ],
)
async def test_fault_is_counted_not_retried_and_leaks_no_text(
    server, reranker, metric_counts, fault, expected_error, kind
):
    server.outage = fault
    with pytest.raises(ProviderError, match=expected_error) as raised:
        await reranker.score("confidential", ["confidential"])
    assert "confidential" not in str(raised.value)
    assert (len(server.requests), metric_counts) == (1, {("cohere", kind): 1})
