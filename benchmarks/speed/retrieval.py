"""Times Backscroll's retrieval in this process and measures its recall against exact scans."""

import time
from collections.abc import Awaitable, Callable, Sequence
from statistics import fmean

from backscroll.cli.wiring import Services
from backscroll.core.models.answers import Question
from backscroll.core.models.records import OPERATOR, Chat
from backscroll.retrieval.candidates import CandidateSet, sort_by_hybrid_score
from backscroll.retrieval.context import RetrievalContext
from backscroll.retrieval.query import Query
from backscroll.retrieval.ranking.pipeline import collect_passage_candidates
from backscroll.retrieval.retriever import retrieve_candidates
from benchmarks.speed.job import WARM_UP_QUESTION
from benchmarks.speed.results import BenchmarkMetrics, compute_percentiles

_TOP_K = 20
# `+ 0` prevents an index scan for the ordering. The limit allows for duplicate texts.
_EXACT_SCAN_SQL = {
    "words": """
        SELECT id, digest, (weights <#> CAST(:query_vector AS sparsevec)) + 0 AS distance
        FROM passages WHERE chat = :chat ORDER BY distance LIMIT 1000
    """,
    "vectors": """
        SELECT passage, (SELECT digest FROM passages WHERE chat = :chat AND id = passage), distance FROM (
            SELECT passage, (embedding <#> CAST(:query_vector AS halfvec)) + 0 AS distance
            FROM vectors WHERE chat = :chat ORDER BY distance LIMIT 1000
        ) nearest ORDER BY distance
    """,
}


async def run_retrieval(services: Services, chat: Chat, text: str) -> CandidateSet:
    """Return the lexical and dense matches of `text` in `chat`."""
    return (await retrieve_candidates(_create_context(services, chat, text), Query(text)))[chat]


async def time_retrieval(services: Services, chat: Chat, questions: Sequence[str]) -> BenchmarkMetrics:
    """Return the latency percentiles from question text to sorted matches, including query embedding."""

    async def retrieve(text: str) -> None:
        sort_by_hybrid_score(await run_retrieval(services, chat, text))

    return await _measure_latency(retrieve, questions)


async def time_candidate_collection(services: Services, chat: Chat, questions: Sequence[str]) -> BenchmarkMetrics:
    """Return the latency percentiles of all stages before reranking: retrieval, replies and feature extraction."""

    async def collect_candidates(text: str) -> None:
        context = _create_context(services, chat, text)
        await collect_passage_candidates(context, await retrieve_candidates(context, Query(text)))

    return await _measure_latency(collect_candidates, questions)


async def retrieve_top_ids(services: Services, chat: Chat, questions: Sequence[str]) -> list[set[int]]:
    """Return the ids of the top _TOP_K passages for each question."""
    candidate_sets = [await run_retrieval(services, chat, text) for text in questions]
    return [{passage.id for passage in sort_by_hybrid_score(matches)[:_TOP_K]} for matches in candidate_sets]


async def measure_recall(services: Services, chat: Chat, questions: Sequence[str]) -> BenchmarkMetrics:
    """Return the percentage of an exact scan's top _TOP_K that retrieval loaded, for lexical and dense search."""
    recalls: dict[str, list[float]] = {method: [] for method in _EXACT_SCAN_SQL}
    for text in questions:
        candidate_set = await run_retrieval(services, chat, text)
        retrieved_digests = {passage.digest for passage in candidate_set.passages.values()}
        for method, query_vector in (
            ("words", candidate_set.queries[0].idf_by_term),
            ("vectors", candidate_set.queries[0].vector),
        ):
            async with services.database.transaction() as tx:
                rows = await tx.fetch_rows(_EXACT_SCAN_SQL[method], chat=chat.key, query_vector=query_vector)
            if distances := _get_distances_by_digest(rows, must_match=method == "words"):
                top_distances = list(distances.values())[:_TOP_K]
                # A text that ties with the last rank counts as a hit.
                hit_count = sum(
                    digest in retrieved_digests and distance <= top_distances[-1]
                    for digest, distance in distances.items()
                )
                recalls[method].append(min(1, hit_count / len(top_distances)))
    return {f"{method}_kept": round(100 * fmean(values), 1) for method, values in recalls.items()}


def _create_context(services: Services, chat: Chat, text: str) -> RetrievalContext:
    """Return the context in which the operator asks `text` in `chat`."""
    return RetrievalContext(services.database, services.models, OPERATOR, Question(text, (chat,)))


def _get_distances_by_digest(rows: Sequence[tuple[int, int, float]], *, must_match: bool) -> dict[int, float]:
    """Return the first distance of each distinct text in `rows`; `must_match` drops texts with no matching term."""
    distances: dict[int, float] = {}
    for _, digest, distance in rows:
        if distance < 0 or not must_match:
            distances.setdefault(digest, distance)
    return distances


async def _measure_latency(operation: Callable[[str], Awaitable[None]], questions: Sequence[str]) -> BenchmarkMetrics:
    """Await `operation` on each question, after a warm-up, and return the latency percentiles."""
    await operation(WARM_UP_QUESTION)
    seconds = []
    for text in questions:
        started_at = time.perf_counter()
        await operation(text)
        seconds.append(time.perf_counter() - started_at)
    return compute_percentiles(seconds)
