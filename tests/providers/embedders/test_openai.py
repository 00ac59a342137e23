"""The OpenAI embedder, against a fake server."""

import numpy as np
import pytest

from backscroll.core.errors import ProviderError
from backscroll.core.settings import Settings
from backscroll.providers.embedders.openai import OpenAIEmbedder
from tests.fakes.loopback import MALFORMED_RESPONSE, FakeResponse
from tests.fakes.openai import API_KEY, NO_QUOTA, FakeOpenAI


@pytest.fixture
def server():
    """Yield a fake OpenAI server that accepts any API key."""
    with FakeOpenAI(key=None) as server:
        yield server


@pytest.fixture
async def embedder(server):
    """Yield an OpenAIEmbedder connected to `server`."""
    embedder = OpenAIEmbedder(Settings(_env_file=None, openai_base_url=server.url, openai_api_key=API_KEY), "small")
    yield embedder
    await embedder.close()


async def test_vectors_are_normalized_and_in_input_order(embedder):
    vectors = await embedder.embed_passages(["red apple", "red apple pie", "train", ""])
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert vectors[0] @ vectors[1] > 0.8 > vectors[2] @ vectors[3]


@pytest.mark.parametrize("texts", [["word"] * 2100, ["слово " * 5000] * 160])
async def test_input_over_the_request_limit_is_split_into_batches(embedder, texts):
    assert len(await embedder.embed_passages(texts)) == len(texts)


async def test_only_the_text_over_a_local_servers_limit_is_truncated(server, embedder):
    server.max_embedding_tokens = 100
    vectors = await embedder.embed_passages(["red apple", "train " * 300, "train"])
    assert np.allclose(vectors[0], (await embedder.embed_passages(["red apple"]))[0])
    assert vectors[1] @ vectors[2] > 0.9


async def test_tokens_are_counted(embedder, metric_counts):
    await embedder.embed_passages(["red apple", "train"])
    assert metric_counts == {("small", "embedding"): 5}


def make_embedding_response(values):
    """Return a 200 response whose only embedding is `values`."""
    return FakeResponse(200, {"data": [{"index": 0, "embedding": values}]})


@pytest.mark.parametrize(
    "fault",
    [
        *(NO_QUOTA, MALFORMED_RESPONSE, FakeResponse(200, {"data": []}), FakeResponse(200, b"[" * 100_000)),
        *map(make_embedding_response, ([0, 0], [], [[1, 2], [3, 4]], [10**400], [float("nan")])),
    ],
)
async def test_a_fault_is_a_provider_error(server, embedder, fault):
    server.outage = fault
    with pytest.raises(ProviderError):
        await embedder.embed_passages(["text"])
