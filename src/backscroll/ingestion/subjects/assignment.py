"""Clusters a chat into subjects, assigns each passage to one, and keeps both up to date."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import count

import numpy as np

from backscroll.core.errors import BackscrollError, ProviderError
from backscroll.core.models.records import OPERATOR, ChatKey, PassageId
from backscroll.ingestion.subjects.clustering import assign_subjects, compute_thread_vector, fit_centroids
from backscroll.ingestion.subjects.keywords import (
    WordsBySender,
    collect_words_by_sender,
    count_sender_words,
    extract_keywords,
)
from backscroll.ingestion.subjects.naming import build_default_name, generate_subject_names
from backscroll.ingestion.threads.grouping import group_into_threads
from backscroll.providers.protocols import Vectors
from backscroll.storage.chats.chats import AdvisoryLock, list_chats, lock_chat, try_advisory_lock
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.index import subjects as storage
from backscroll.storage.index.subjects import ClusteringState, EmbeddedPassage, SubjectClusters
from backscroll.storage.usage import record_usage
lazy from backscroll.providers.llm.client import LanguageModel

log = logging.getLogger(__name__)

MIN_PASSAGES_TO_CLUSTER = 40
MAX_SAMPLE_SIZE = 40_000
_BATCH_SIZE = 2000
_MAX_UNASSIGNED_IDS = 200_000
_RECENT_PASSAGE_COUNT = 2000
_RECLUSTER_GROWTH_RATIO = 0.5
_RECLUSTER_LOSS_RATIO = 0.2
_MIN_THREAD_WORDS = 4
_POLL_INTERVAL_SECONDS = 60
_POLLS_PER_FULL_CHECK = 60


async def update_subjects(
    database: Database,
    chat_key: ChatKey,
    naming_model: LanguageModel | None,
    previous_state: ClusteringState | None = None,
) -> None:
    """Recluster the chat if needed, assign subjects to unassigned passages, and name the subjects.

    Do nothing if another process holds the chat's subject lock. A failure of `naming_model` is logged. If the
    chat has grown little since `previous_state`, only recent passages are checked.
    """
    # This transaction only holds the lock. The work commits step by step, so that no writer waits long.
    async with database.transaction() as lock_tx:
        if not await try_advisory_lock(lock_tx, AdvisoryLock.SUBJECTS, chat_key):
            return
        state = await _load_state(database, chat_key)
        if _needs_reclustering(state):
            await _recluster(database, chat_key, state)
            state, previous_state = await _load_state(database, chat_key), None
        async with database.transaction() as tx:
            clusters = await storage.load_clusters(tx, chat_key)
        if clusters and state.clustered_model_key == state.model_key:
            only_recent = (
                previous_state is not None
                and abs(state.embedded_count - previous_state.embedded_count) <= _RECENT_PASSAGE_COUNT // 4
            )
            await _assign_pending_subjects(database, chat_key, state.model_key, clusters, only_recent=only_recent)
            if naming_model and not state.is_named:
                await _name_clusters(database, chat_key, clusters, naming_model)


async def run_subject_update_loop(
    database: Database, naming_model: LanguageModel | None, has_budget: Callable[[], Awaitable[bool]]
) -> None:
    """Update the subjects of chats whose state changed, until cancelled.

    All chats are checked periodically, because an edit does not change the state.
    """
    previous_states: dict[ChatKey, ClusteringState] = {}
    for iteration in count():
        if iteration % _POLLS_PER_FULL_CHECK == 0:
            previous_states.clear()
        try:
            async with database.transaction() as tx:
                states = {
                    chat.key: await storage.get_clustering_state(tx, chat.key)
                    for chat in await list_chats(tx, OPERATOR)
                }
            for chat_key, state in states.items():
                if (previous_state := previous_states.get(chat_key)) != state:
                    # After a failure, naming is retried at the next full check, not on every new message.
                    can_name = (chat_key not in previous_states or _needs_reclustering(state)) and await has_budget()
                    # Recorded first, so that a failing chat cannot block the following ones permanently.
                    previous_states[chat_key] = state
                    await update_subjects(database, chat_key, naming_model if can_name else None, previous_state)
        except Exception as error:
            cause = error if isinstance(error, BackscrollError) else type(error).__name__
            log.warning("Updating subjects failed; retrying later: %s", cause)
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)


async def _load_state(database: Database, chat_key: ChatKey) -> ClusteringState:
    """Return the chat's clustering state, read in its own transaction."""
    async with database.transaction() as tx:
        return await storage.get_clustering_state(tx, chat_key)


def _needs_reclustering(state: ClusteringState) -> bool:
    """Return whether the clusters are missing, are from another model, or the chat has grown or shrunk enough."""
    if state.clustered_model_key != state.model_key:
        return state.clustered_model_key is not None or state.embedded_count >= MIN_PASSAGES_TO_CLUSTER
    # With a retention rule a chat keeps its size while its content is replaced; only the assignment count grows.
    added_count = max(state.embedded_count, state.assigned_count) - state.clustered_count
    return (
        added_count >= _RECLUSTER_GROWTH_RATIO * state.clustered_count
        or state.passage_count <= (1 - _RECLUSTER_LOSS_RATIO) * state.clustered_count
    )


async def _recluster(database: Database, chat_key: ChatKey, state: ClusteringState) -> None:
    """Replace the chat's subjects with clusters fitted to a sample of its embedded passages."""
    embedded_count = state.embedded_count
    passage_ids: Sequence[PassageId] = []
    if embedded_count >= MIN_PASSAGES_TO_CLUSTER:
        async with database.transaction() as tx:
            passage_ids = await storage.sample_passage_ids(
                tx, chat_key, state.model_key, math.ceil(embedded_count / MAX_SAMPLE_SIZE)
            )
    sample = _ThreadSample(len(passage_ids))
    for batch in _split_into_batches(passage_ids):
        async with database.transaction() as tx:
            passages = await storage.load_embedded_passages(tx, chat_key, state.model_key, batch)
        await asyncio.to_thread(sample.add_passages, passages)
    clusters = await asyncio.to_thread(sample.fit_clusters)
    async with database.transaction() as tx:
        await lock_chat(tx, chat_key)
        await storage.delete_subjects(tx, chat_key)
        if clusters and await _is_sample_still_valid(tx, chat_key, state):
            names = [build_default_name(keywords) for keywords in clusters.key_words]
            await storage.store_clusters(tx, chat_key, state.model_key, embedded_count, clusters, names)


async def _is_sample_still_valid(tx: Transaction, chat_key: ChatKey, previous_state: ClusteringState) -> bool:
    """Return whether the chat still has most of the passages of `previous_state`.

    Keywords must not be stored for a chat that was erased during clustering.
    """
    state = await storage.get_clustering_state(tx, chat_key)
    return state.passage_count > (1 - _RECLUSTER_LOSS_RATIO) * previous_state.passage_count


class _ThreadSample:
    """Accumulates the vector and words of each sampled thread for clustering."""

    def __init__(self, max_threads: int) -> None:
        self._max_threads = max_threads
        self._digests: set[int] = set()
        self._vectors: Vectors | None = None
        self._thread_words: list[WordsBySender] = []

    def add_passages(self, passages: Sequence[EmbeddedPassage]) -> None:
        """Add the threads of `passages` that have enough words, ignoring duplicate texts."""
        for thread in group_into_threads(passages):
            # Otherwise a text that was posted fifty times would be a subject.
            unique_passages = [passage for passage in thread if passage.digest not in self._digests]
            self._digests.update(passage.digest for passage in unique_passages)
            if count_sender_words(words_by_sender := collect_words_by_sender(unique_passages)) >= _MIN_THREAD_WORDS:
                if self._vectors is None:
                    # Rows that stay unused take no memory.
                    self._vectors = np.empty((self._max_threads, len(unique_passages[0].vector)), np.float32)
                self._vectors[len(self._thread_words)] = compute_thread_vector(unique_passages)
                self._thread_words.append(words_by_sender)

    def fit_clusters(self) -> SubjectClusters | None:
        """Return the sample's clusters with their keywords, or None if it is empty."""
        if self._vectors is None:
            return None
        weights = np.sqrt(list(map(count_sender_words, self._thread_words)), dtype=np.float32)
        mean, centroids, similarities = fit_centroids(self._vectors[: len(weights)], weights)
        return SubjectClusters(mean, centroids, extract_keywords(self._thread_words, similarities))


async def _assign_pending_subjects(
    database: Database, chat_key: ChatKey, model_key: int, clusters: SubjectClusters, *, only_recent: bool
) -> None:
    """Assign subjects to the chat's unassigned passages in batches; with `only_recent`, only to the newest."""
    while True:
        async with database.transaction() as tx:
            if only_recent:
                passage_ids = await storage.list_recent_unassigned_ids(tx, chat_key, _RECENT_PASSAGE_COUNT)
            else:
                passage_ids = await storage.list_unassigned_passage_ids(tx, chat_key, model_key, _MAX_UNASSIGNED_IDS)
        for batch in _split_into_batches(passage_ids):
            async with database.transaction() as tx:
                passages = await storage.load_embedded_passages(tx, chat_key, model_key, batch)
            subjects = await asyncio.to_thread(assign_subjects, passages, clusters)
            async with database.transaction() as tx:
                await lock_chat(tx, chat_key)
                await storage.assign_subjects(tx, chat_key, subjects, model_key)
        if only_recent or len(passage_ids) < _MAX_UNASSIGNED_IDS:
            return


async def _name_clusters(
    database: Database, chat_key: ChatKey, clusters: SubjectClusters, naming_model: LanguageModel
) -> None:
    """Store generated names for the clusters that have keywords and record the token usage; log a ProviderError."""
    keywords_by_subject = {subject_id: keywords for subject_id, keywords in enumerate(clusters.key_words) if keywords}
    if not keywords_by_subject:
        return
    try:
        names, tokens = await generate_subject_names(naming_model, keywords_by_subject)
    except ProviderError as error:
        log.warning("Naming subjects failed; using their keywords as names: %s", error)
        return
    async with database.transaction() as tx:
        await storage.rename_subjects(tx, chat_key, names)
        await record_usage(tx, chat_key, tokens, requests=0)


def _split_into_batches(passage_ids: Sequence[PassageId]) -> Iterator[Sequence[PassageId]]:
    """Return an iterator over `passage_ids` in slices of `_BATCH_SIZE`."""
    return (passage_ids[start : start + _BATCH_SIZE] for start in range(0, len(passage_ids), _BATCH_SIZE))
