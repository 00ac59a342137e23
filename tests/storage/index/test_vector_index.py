"""The approximate nearest neighbor index."""

from dataclasses import replace
from datetime import timedelta
from zlib import crc32

import numpy as np
import pytest
from cachetools import LRUCache

from backscroll.core.errors import ProviderError
from backscroll.core.models.records import OPERATOR, PART_BITS
from backscroll.ingestion.indexing.ann_index import update_vector_indexes
from backscroll.ingestion.indexing.embedding import embed_all_pending
from backscroll.ingestion.indexing.reindexing import migrate_embedding_model
from backscroll.ingestion.pipeline import ingest_messages
from backscroll.maintenance.privacy.erasure import erase_message
from backscroll.storage.index import ann_blocks
from backscroll.storage.index.ann_blocks import FULL_RANGE
from backscroll.storage.index.binary_codes import QuantizedBlock, find_approximate_neighbors
from backscroll.storage.index.model_migration import set_target_model
from backscroll.storage.search import queries
from backscroll.storage.search.filters import NO_FILTER, SearchFilter
from tests.chat_builders import SENDERS, START, create_chat, fetch_rows, make_message

TEST_BLOCK_SIZE = 40
MESSAGES = [make_message(2 * n, ["Ana", "Ben", "Eva"][n % 3], f"Bed {n} gets compost", 10 * n) for n in range(1, 301)]


class RandomEmbedder:
    """A fake embedder that returns a random unit vector seeded by the text."""

    batch_size = 100

    def __init__(self, dimensions=100, name="local:random"):
        self.name, self.dimensions = name, dimensions

    def embed_text(self, text):
        """Return the deterministic unit vector of `text`."""
        vector = np.random.default_rng(crc32(text.encode())).normal(0.5, 1, self.dimensions).astype(np.float32)
        return vector / np.linalg.norm(vector)

    async def embed_passages(self, texts):
        """Return one vector per text."""
        return np.array([self.embed_text(text) for text in texts])


@pytest.fixture
async def chat(database, monkeypatch):
    """Return an embedded chat of MESSAGES, indexed in blocks of TEST_BLOCK_SIZE."""
    monkeypatch.setattr(ann_blocks, "BLOCK_SIZE", TEST_BLOCK_SIZE)
    async with database.transaction() as tx:
        await set_target_model(tx, RandomEmbedder().name)
    chat = await create_chat(database, MESSAGES)
    await embed_all_pending(database, RandomEmbedder(), [chat.key])
    return chat


async def find_nearest_ids(database, chat, text, search_filter=NO_FILTER, *, exact=False, embedder=None):
    """Return the message ids of the 5 passages nearest to `text`; `exact` bypasses the quantized blocks."""
    embedder = embedder or RandomEmbedder()
    async with database.transaction() as tx:
        vectors = await queries.load_chat_vectors(tx, OPERATOR, chat.key, embedder.name)
        index = replace(vectors.index, blocks=(), uncovered_ranges=[FULL_RANGE]) if exact else vectors.index
        passage_ids = await queries.ChatIndexReader(tx, OPERATOR, chat.key).search_dense(
            index, embedder.embed_text(text) - vectors.centroid, search_filter, 5
        )
    return [passage_id >> PART_BITS for passage_id in passage_ids]


async def list_quantized_ids(database):
    """Return the message ids of the passages in quantized blocks, in order."""
    blocks = await fetch_rows(database, "SELECT centre, entries, signs FROM vector_blocks ORDER BY first")
    return [
        passage_id >> PART_BITS
        for block in blocks
        for passage_id in QuantizedBlock.from_bytes(*block).entries["passage"].tolist()
    ]


async def test_embedding_a_chat_indexes_all_but_its_newest_passages(database, chat):
    assert await list_quantized_ids(database) == [message.id for message in MESSAGES[: 6 * TEST_BLOCK_SIZE]]
    for message in MESSAGES[::13]:
        assert (await find_nearest_ids(database, chat, message.text))[0] == message.id


@pytest.mark.parametrize(
    "search_filter",
    [
        SearchFilter(senders=[SENDERS["Eva"]], until=MESSAGES[70].sent_at),
        SearchFilter(since=MESSAGES[230].sent_at, until=MESSAGES[250].sent_at),
        SearchFilter(
            since=MESSAGES[5].sent_at, until=MESSAGES[5].sent_at + timedelta(seconds=1), topics=[MESSAGES[5].topic]
        ),
    ],
)
async def test_narrow_filter_matches_exact_search(database, chat, search_filter):
    nearest_ids = await find_nearest_ids(database, chat, "slugs", search_filter)
    assert nearest_ids and nearest_ids == await find_nearest_ids(database, chat, "slugs", search_filter, exact=True)


async def test_filter_that_matches_no_passage_returns_nothing(database, chat):
    assert await find_nearest_ids(database, chat, "slugs", SearchFilter(topics=[77])) == []
    assert await find_nearest_ids(database, chat, "slugs", SearchFilter(until=START)) == []


async def test_erased_message_leaves_no_binary_code_and_its_neighbors_are_still_found(database, chat):
    erased, neighbor = MESSAGES[50], MESSAGES[45]
    await find_nearest_ids(database, chat, erased.text)
    async with database.transaction() as tx:
        await erase_message(tx, chat.key, erased.id, None, None)
    assert erased.id not in await list_quantized_ids(database)
    assert erased.id not in await find_nearest_ids(database, chat, erased.text)
    assert (await find_nearest_ids(database, chat, neighbor.text))[0] == neighbor.id

    await update_vector_indexes(database)
    assert await list_quantized_ids(database) == [
        message.id for message in MESSAGES[: 6 * TEST_BLOCK_SIZE] if message != erased
    ]


async def test_an_edit_and_a_late_arrival_are_found_by_their_new_vectors(database, chat):
    changes = [
        replace(MESSAGES[10], text="Straw instead", live=True),
        make_message(201, "Chen", "Mulch the paths", 1005),
    ]
    async with database.transaction() as tx:
        await ingest_messages(tx, chat, changes)
    await update_vector_indexes(database)
    assert not {message.id for message in changes} & {*await list_quantized_ids(database)}

    await embed_all_pending(database, RandomEmbedder(), [chat.key])
    assert {message.id for message in changes} <= {*await list_quantized_ids(database)}
    for message in changes:
        assert (await find_nearest_ids(database, chat, message.text))[0] == message.id


async def test_chat_larger_than_the_block_cache_stays_cached_until_another_evicts_it(database, chat, monkeypatch):
    async def load_first_block(chat):
        async with database.transaction() as tx:
            return (await queries.load_chat_vectors(tx, OPERATOR, chat.key, RandomEmbedder().name)).index.blocks[0]

    monkeypatch.setattr(ann_blocks, "_MAX_CACHE_BYTES", 100)
    monkeypatch.setattr(ann_blocks, "_block_cache", LRUCache(100, ann_blocks._block_cache.getsizeof))
    other_chat = await create_chat(database, MESSAGES[: 2 * TEST_BLOCK_SIZE], 2)
    await embed_all_pending(database, RandomEmbedder(), [other_chat.key])
    block = await load_first_block(chat)
    assert await load_first_block(chat) is block
    await load_first_block(other_chat)
    assert await load_first_block(chat) is not block


async def test_another_model_gets_an_index_of_its_own(database, chat):
    wider = RandomEmbedder(1536, "local:wider")
    async with database.transaction() as tx:
        await set_target_model(tx, wider.name)
    await migrate_embedding_model(database, wider)
    assert await list_quantized_ids(database) == []
    await update_vector_indexes(database)
    assert len(await list_quantized_ids(database)) == 6 * TEST_BLOCK_SIZE
    assert (await find_nearest_ids(database, chat, MESSAGES[3].text, embedder=wider))[0] == MESSAGES[3].id


async def test_vector_with_wrong_dimensions_is_rejected_and_its_passage_stays_pending(database, chat):
    async with database.transaction() as tx:
        await ingest_messages(tx, chat, [make_message(999, "Chen", "Mulch the paths", 9_000)])
    with pytest.raises(ProviderError, match="vectors of 64 dimensions"):
        await embed_all_pending(database, RandomEmbedder(64), [chat.key])
    assert await fetch_rows(database, "SELECT count(*) FROM waiting") == [(1,)]


@pytest.mark.parametrize("dimensions", [100, 384, 1536])
def test_quantized_search_has_high_recall_across_blocks_with_different_centroids(dimensions):
    rng = np.random.default_rng(dimensions)
    block_offsets = rng.normal(0, 0.5, (8, 1, dimensions))
    vectors = (block_offsets + rng.normal(0, 1, (8, 500, dimensions))).astype(np.float32)
    blocks = [
        QuantizedBlock.from_vectors(block_vectors, [(500 * block_index + index, 0, 0, 0) for index in range(500)])
        for block_index, block_vectors in enumerate(vectors)
    ]
    blocks = [QuantizedBlock.from_bytes(*block.to_bytes().values()) for block in blocks]
    hits = [
        np.isin(
            np.argsort(vectors.reshape(-1, dimensions) @ query)[-20:],
            find_approximate_neighbors(blocks, query, NO_FILTER, 720),
        )
        for query in rng.normal(0, 1, (20, dimensions)).astype(np.float32)
    ]
    assert np.mean(hits) > 0.95
