"""The local embedder and reranker, with the real models."""

import asyncio

import numpy as np

from backscroll.providers.embedders.local import LocalEmbedder
from backscroll.providers.rerankers.local import LocalReranker

LONG_TEXT = "The compost bins behind the shed are emptied on the first Monday of the month. " * 20


async def test_reranker_scores_all_short_texts_but_only_a_prefix_of_many_long_ones():
    reranker = LocalReranker()
    assert len(await reranker.score("When are the bins emptied?", ["On Mondays"] * 64)) == 64
    first, *others = await reranker.score("When are the bins emptied?", ["I like tulips", *[LONG_TEXT] * 63])
    assert 20 < len(others) < 40
    assert first < min(others)


async def test_background_embedding_yields_to_a_query_and_preserves_input_order():
    embedder, reranker, completion_order = LocalEmbedder(), LocalReranker(), []
    await asyncio.gather(embedder.encoder.get_encoder(), reranker.encoder.get_encoder())

    async def record_completion(name, awaitable):
        result = await awaitable
        completion_order.append(name)
        return result

    _, vectors = await asyncio.gather(
        record_completion("question", reranker.score("When are the bins emptied?", [LONG_TEXT] * 8)),
        record_completion("background", embedder.embed_passages(["Tulips", "Bins", "Tulips"])),
    )
    assert completion_order == ["question", "background"]
    assert np.array_equal(vectors[0], vectors[2])
    assert vectors[1] @ (await embedder.embed_queries(["Bins"]))[0] > 0.99 > vectors[1] @ vectors[0]
