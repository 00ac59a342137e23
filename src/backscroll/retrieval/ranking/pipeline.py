"""The ranking stages in order: expand threads, shortlist, rerank, estimate confidence and apply rules."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from backscroll.core.metrics import measure_duration
from backscroll.core.models.records import Chat, MessageId, PassageId
from backscroll.providers.protocols import Reranker
from backscroll.providers.stages import run_optional_stage
from backscroll.retrieval.candidates import Candidates, CandidateSet
from backscroll.retrieval.context import RetrievalContext
from backscroll.retrieval.expansion import expand_threads
from backscroll.retrieval.ranking.confidence import assign_confidence
from backscroll.retrieval.ranking.features import ParentContext
from backscroll.retrieval.ranking.ranker import (
    PassageCandidate,
    assign_relevance,
    build_passage_candidates,
    exclude_spam,
    load_ranking_weights,
    rank_by_weights,
    select_shortlist,
)
from backscroll.retrieval.ranking.rules import promote_superseding_candidate
from backscroll.retrieval.ranking.scams import find_scams, has_scam
from backscroll.storage.db.database import Transaction
from backscroll.storage.search.queries import StoredPassage

RERANK_COUNT = 64


async def rank_candidates(
    context: RetrievalContext, candidates: Candidates, limit: int = RERANK_COUNT
) -> list[PassageCandidate]:
    """Return up to `max(limit, RERANK_COUNT)` passages, best first; the reranked ones have a confidence.

    `candidates` must include a query with the role QUESTION; the reranker reads the first.
    """
    if not candidates:
        return []
    question_text = next(iter(candidates.values())).question_text
    unranked = await collect_passage_candidates(context, candidates)
    shortlist = await _build_shortlist(context, unranked, max(limit, RERANK_COUNT))
    reranked = await _rerank(context.models.reranker, question_text, shortlist[:RERANK_COUNT])
    ranked = await _substitute_newest_duplicates(context, candidates, reranked + shortlist[len(reranked) :])
    return promote_superseding_candidate(ranked)


async def collect_passage_candidates(context: RetrievalContext, candidates: Candidates) -> list[PassageCandidate]:
    """Expand `candidates` along their threads and return every chat's passages with their ranking features."""
    with measure_duration("following"):
        async with context.database.transaction() as tx:
            expanded_sets = [
                await expand_threads(context, context.create_reader(tx, chat), candidate_set)
                for chat, candidate_set in candidates.items()
            ]
        unranked = []
        for candidate_set in expanded_sets:
            # Not in a worker thread: thousands of short calls release the GIL, and each would wait for a busy loop.
            unranked += build_passage_candidates(candidate_set)
            await asyncio.sleep(0)
        return unranked


async def _build_shortlist(
    context: RetrievalContext, unranked: Sequence[PassageCandidate], max_count: int
) -> list[PassageCandidate]:
    """Return the best `max_count` candidates that are not scams. Only those that reach the shortlist are checked."""
    checked_ids: dict[Chat, set[PassageId]] = {chat: set() for chat in context.readable_chats}
    scams: dict[Chat, set[MessageId]] = {}
    while True:
        shortlist = select_shortlist(unranked, load_ranking_weights()["shortlist"], max_count)
        async with context.database.transaction() as tx:
            for chat, passage_ids in checked_ids.items():
                unchecked = {
                    passage.id: passage
                    for candidate in shortlist
                    for passage in (candidate.passage, candidate.context.parent)
                    if candidate.chat == chat and passage and passage.id not in passage_ids
                }
                passage_ids.update(unchecked)
                scams[chat] = await find_scams(tx, context.audience, chat, unchecked.values())
        if not any(scams.values()):
            return shortlist
        unranked = exclude_spam(unranked, lambda chat, passage: has_scam(passage, scams[chat]))


async def _rerank(
    reranker: Reranker, question_text: str, shortlist: Sequence[PassageCandidate]
) -> list[PassageCandidate]:
    """Return the prefix of `shortlist` that `reranker` scored, best first, with confidences.

    If the reranker fails, return all of `shortlist` in its own order.
    """
    weights, texts = load_ranking_weights(), [candidate.reranker_text for candidate in shortlist]
    if not texts or not (log_odds := await run_optional_stage("reranking", reranker.score(question_text, texts))):
        return assign_confidence(shortlist, weights["confidence_without_reranker"])
    reranked = rank_by_weights(assign_relevance(shortlist[: len(log_odds)], log_odds), weights["final"])
    return assign_confidence(reranked, weights["confidence"])


async def _substitute_newest_duplicates(
    context: RetrievalContext, candidates: Candidates, ranked: Sequence[PassageCandidate]
) -> list[PassageCandidate]:
    """Return `ranked` with each duplicated text replaced by its newest copy, unless soft filters are set."""
    duplicates = [candidate for candidate in ranked if candidate.is_duplicate]
    newest: dict[tuple[Chat, int], StoredPassage] = {}
    async with context.database.transaction() as tx:
        for chat, candidate_set in candidates.items():
            digests = [duplicate.passage.digest for duplicate in duplicates if duplicate.chat == chat]
            if digests and not candidate_set.filters.soft.search_filters:
                copies = await _load_newest_duplicates(context, tx, candidate_set, digests)
                newest |= {(chat, copy.digest): copy for copy in copies}

    def substitute_copy(candidate: PassageCandidate) -> PassageCandidate:
        copy = newest.get((candidate.chat, candidate.passage.digest)) if candidate.is_duplicate else None
        if copy is None or copy.id == candidate.passage.id:
            return candidate
        return replace(candidate, passage=copy, context=ParentContext())

    return [substitute_copy(candidate) for candidate in ranked]


async def _load_newest_duplicates(
    context: RetrievalContext, tx: Transaction, candidate_set: CandidateSet, digests: Sequence[int]
) -> list[StoredPassage]:
    """Return the newest passage with each of `digests`, except scams: an impersonator may copy an admin's "DM me"."""
    reader = context.create_reader(tx, candidate_set.chat)
    passage_ids = await reader.find_newest_duplicates(digests, candidate_set.filters.strict)
    copies = await reader.load_passages(context.models.embedder.name, passage_ids)
    scams = await find_scams(tx, context.audience, candidate_set.chat, copies)
    return [copy for copy in copies if not has_scam(copy, scams)]
