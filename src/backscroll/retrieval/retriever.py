"""Hybrid retrieval: runs the lexical and dense search of one query concurrently. No state outlives a call."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from typing import NamedTuple

from backscroll.core.metrics import measure_duration
from backscroll.core.models.answers import QuestionFilters
from backscroll.core.models.records import Chat, PassageId
from backscroll.core.text.tokenization import tokenize_text
from backscroll.providers.protocols import Vectors
from backscroll.providers.stages import run_optional_stage
from backscroll.retrieval.candidates import Candidates, CandidateSet
from backscroll.retrieval.context import RetrievalContext
from backscroll.retrieval.filters import ChatFilters, infer_soft_filters, resolve_chat_filters
from backscroll.retrieval.lexical import LexicalMatches, search_lexical
from backscroll.retrieval.query import Query, QueryRole
from backscroll.retrieval.ranking.signals import FloatArray
from backscroll.storage.db.database import Transaction
from backscroll.storage.search.queries import ChatIndexReader, ChatVectors, StoredPassage, load_chat_vectors

log = logging.getLogger(__name__)

_MAX_SAMPLED_CHATS = 3
_MAX_SAMPLED_PASSAGES = 200
_MAX_COMMON_WORDS = 30
_MIN_DISTINCT_SENDERS = 3


class _DenseMatches(NamedTuple):
    """The result of a dense search in one chat. The default means that it could not run."""

    vectors: ChatVectors | None = None
    centered_vector: FloatArray | None = None
    passage_ids: frozenset[PassageId] = frozenset()


class _ChatSearch:
    """The two concurrent searches of one query in one chat. They share the passages that either has loaded."""

    def __init__(
        self, context: RetrievalContext, chat: Chat, filters: ChatFilters, earlier: CandidateSet | None
    ) -> None:
        self._context, self._chat, self._filters = context, chat, filters
        self._vectors = earlier.vectors if earlier else None
        self._passages: dict[PassageId, StoredPassage] = dict(earlier.passages) if earlier else {}
        self._requested_ids = set(self._passages)

    async def search_lexical(self, tx: Transaction, query: Query) -> LexicalMatches:
        """Load and return the BM25 matches of `query`."""
        reader = self._context.create_reader(tx, self._chat)
        matches = await search_lexical(reader, query, self._filters)
        await self._load_new_passages(reader, matches.passage_ids)
        return matches

    async def search_dense(self, tx: Transaction, vector: Vectors) -> _DenseMatches:
        """Load and return the nearest neighbors of `vector`; none if the chat has no vectors of its dimension."""
        audience, model_name = self._context.audience, self._context.models.embedder.name
        if not (vectors := self._vectors or await load_chat_vectors(tx, audience, self._chat.key, model_name)):
            return _DenseMatches()
        if vector.shape != vectors.centroid.shape:
            log.warning("Skipping the embedding stage: the model's vector dimension differs from the stored one.")
            return _DenseMatches()
        reader, centered_vector = self._context.create_reader(tx, self._chat), vector - vectors.centroid
        passage_ids: frozenset[PassageId] = frozenset()
        for search_filter, limit in self._filters.search_limits:
            passage_ids |= set(await reader.search_dense(vectors.index, centered_vector, search_filter, limit))
        await self._load_new_passages(reader, passage_ids)
        return _DenseMatches(vectors, centered_vector, passage_ids)

    def build_candidate_set(self, lexical: LexicalMatches, dense: _DenseMatches) -> CandidateSet:
        """Return the loaded passages that either search matched."""
        matched_ids = (lexical.passage_ids | dense.passage_ids) & self._passages.keys()
        return CandidateSet(
            chat=self._chat,
            filters=self._filters,
            queries=(replace(lexical.query, vector=dense.centered_vector),),
            passage_count=lexical.passage_count,
            vectors=dense.vectors,
            passages=frozendict({passage_id: self._passages[passage_id] for passage_id in matched_ids}),
        )

    async def _load_new_passages(self, reader: ChatIndexReader, passage_ids: frozenset[PassageId]) -> None:
        """Load those of `passage_ids` that are neither loaded nor being loaded by the other search."""
        new_ids = passage_ids - self._requested_ids
        self._requested_ids |= new_ids
        self._passages.update(await self._context.load_passages(reader, new_ids))


async def retrieve_candidates(
    context: RetrievalContext, query: Query, earlier: Candidates = frozendict()
) -> Candidates:
    """Return the lexical and dense matches of `query` in each readable chat; only lexical ones if embedding fails.

    Passages in `earlier`, a result for the same `context`, are not loaded again, and a hypothetical answer is
    searched under its filters. Raise BackscrollError if an explicit filter names nothing in a chat.
    """
    embedding_task = asyncio.create_task(_embed_query(context, query.text))
    try:
        filters_by_chat = await _resolve_filters(context, query, earlier)
        searches = {
            chat: _ChatSearch(context, chat, filters, earlier.get(chat)) for chat, filters in filters_by_chat.items()
        }
        with measure_duration("matching"):
            return await _run_searches(context, searches, query, embedding_task)
    finally:
        embedding_task.cancel()


async def apply_planned_filters(
    context: RetrievalContext, candidates: Candidates, planned_filters: QuestionFilters
) -> Candidates:
    """Return `candidates` with the planner's `planned_filters` combined into their soft filters."""
    if planned_filters == QuestionFilters():
        return candidates
    updated = {}
    async with context.database.transaction() as tx:
        for chat, candidate_set in candidates.items():
            soft_filters = await infer_soft_filters(
                tx, context.audience, chat.key, context.question, candidate_set.question_text, planned_filters
            )
            updated[chat] = replace(candidate_set, filters=replace(candidate_set.filters, soft=soft_filters))
    return frozendict(updated)


async def sample_common_words(context: RetrievalContext) -> list[str]:
    """Return the words that most senders used recently, to show the planner the chat's language.

    Each was used by several senders, so no single message can inject text.
    """
    sender_counts: Counter[str] = Counter()
    async with context.database.transaction() as tx:
        for chat in context.question.chats[:_MAX_SAMPLED_CHATS]:
            recent_texts = await context.create_reader(tx, chat).get_recent_texts(_MAX_SAMPLED_PASSAGES)
            word_senders = {(word, sender_id) for sender_id, text in recent_texts for word in tokenize_text(text)}
            sender_counts.update(word for word, _ in word_senders)
    top_words = sorted(sender_counts, key=lambda word: (-sender_counts[word], word))[:_MAX_COMMON_WORDS]
    return [word for word in top_words if sender_counts[word] >= _MIN_DISTINCT_SENDERS]


async def _resolve_filters(context: RetrievalContext, query: Query, earlier: Candidates) -> dict[Chat, ChatFilters]:
    """Return the filters for `query` in each readable chat. None are inferred from a hypothetical answer."""
    is_question = query.role is QueryRole.QUESTION
    if earlier and not is_question:
        return {chat: candidate_set.filters for chat, candidate_set in earlier.items()}
    text = query.text if is_question else context.question.text
    async with context.database.transaction() as tx:
        return {
            chat: await resolve_chat_filters(tx, context.audience, chat.key, context.question, text)
            for chat in context.readable_chats
        }


async def _run_searches(
    context: RetrievalContext, searches: Mapping[Chat, _ChatSearch], query: Query, embedding: Awaitable[Vectors | None]
) -> Candidates:
    """Run the lexical and dense `searches` concurrently, on separate connections, and return their matches."""

    async def run_dense_searches() -> dict[Chat, _DenseMatches]:
        if (vector := await embedding) is None:
            return dict.fromkeys(searches, _DenseMatches())
        async with context.database.transaction() as tx:
            return {chat: await search.search_dense(tx, vector) for chat, search in searches.items()}

    dense_task = asyncio.create_task(run_dense_searches())
    try:
        async with context.database.transaction() as tx:
            lexical = {chat: await search.search_lexical(tx, query) for chat, search in searches.items()}
        dense = await dense_task
    finally:
        dense_task.cancel()
    return frozendict(
        {chat: search.build_candidate_set(lexical[chat], dense[chat]) for chat, search in searches.items()}
    )


async def _embed_query(context: RetrievalContext, text: str) -> Vectors | None:
    """Return the embedding of `text`, or None if the embedder fails or times out."""
    vectors = await run_optional_stage("embedding", context.models.embedder.embed_queries([text]))
    return None if vectors is None else vectors[0]
