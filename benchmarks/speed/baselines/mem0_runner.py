"""The mem0 baseline on pgvector, without inference: one memory per message, and reranking of the top 100."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from mem0 import Memory

from benchmarks.speed.baselines.loading import (
    BEST_DTYPE,
    CANDIDATE_COUNT,
    DIMENSIONS,
    RERANKER_BATCH_SIZE,
    configure_index_scans,
    load_items,
    measure_seconds,
    vacuum_and_checkpoint,
)
from benchmarks.speed.baselines.units import IndexItem, to_message_items
from benchmarks.speed.job import BenchmarkJob, time_questions
from benchmarks.speed.results import compute_percentiles, log_progress

_SAMPLE_SIZE = 1_000
_USER_ID = "chat"
# Rows as `Memory.add` writes them. The index is quicker to build afterwards.
_BULK_INSERT_SQL = f"""
    DROP INDEX mem0_hnsw_idx;
    INSERT INTO mem0 SELECT gen_random_uuid(), embedding, jsonb_build_object(
        'ids', ids, 'user_id', '{_USER_ID}', 'role', 'user', 'data', text, 'text_lemmatized', text, 'hash', md5(text),
        'created_at', now(), 'updated_at', now()
    ) FROM precomputed
"""


def main(job: BenchmarkJob, system: str) -> None:
    """Load the chat, then record the latency of each stage and found@10 under the section `system`."""
    configure_index_scans(job)
    embedder = {"model": job.embedder, "model_kwargs": {"model_kwargs": {"dtype": BEST_DTYPE}}}
    memory = Memory.from_config(
        {
            "vector_store": {
                "provider": "pgvector",
                "config": {"connection_string": job.database_url, "embedding_model_dims": DIMENSIONS},
            },
            "embedder": {"provider": "huggingface", "config": embedder},
            "reranker": {
                "provider": "sentence_transformer",
                "config": {"model": job.reranker, "batch_size": RERANKER_BATCH_SIZE},
            },
            "history_db_path": ":memory:",
        }
    )
    memory.reranker.model.to(getattr(torch, BEST_DTYPE))

    def add_messages(messages: Sequence[IndexItem]) -> None:
        for text, ids in messages:
            memory.add(text, user_id=_USER_ID, metadata={"ids": ids}, infer=False)

    def retrieve(question: str, *, rerank: bool = False) -> list[dict[str, Any]]:
        return memory.search(question, filters={"user_id": _USER_ID}, top_k=CANDIDATE_COUNT, rerank=rerank)["results"]

    def rank_messages(question: str) -> list[int]:
        """Retrieve and rerank for `question`, and return the ranked message ids."""
        matches = retrieve(question, rerank=True)
        if not any(match.get("rerank_score") for match in matches):
            raise RuntimeError("mem0 returned no rerank_score: its reranker did not run")
        return [message_id for match in matches for message_id in match["metadata"]["ids"]]

    record = job.results.record
    load_timings = load_items(
        job, to_message_items(job.read_text_messages()), _SAMPLE_SIZE, add_messages, _BULK_INSERT_SQL
    )
    log_progress("Building indexes")
    memory.vector_store.create_col()
    vacuum_and_checkpoint(job)
    # mem0 updates its index on insert, so the sample's time already includes indexing.
    record(system, load_timings.extrapolate_metrics(0, measure_seconds(lambda: rank_messages(job.questions[0]))))
    record(system, {"embedding": compute_percentiles(time_questions(memory.embedding_model.embed, job.questions)[0])})
    record(system, {"retrieval": compute_percentiles(time_questions(retrieve, job.questions)[0])})
    seconds, rankings = time_questions(rank_messages, job.questions)
    note = f"{load_timings.format_note('messages')} HNSW, its own hybrid search, and both models in {BEST_DTYPE}."
    record(system, {"question": compute_percentiles(seconds), "note": note} | job.compute_found_at_10(rankings))


if __name__ == "__main__":
    main(BenchmarkJob.read(sys.argv[1]), sys.argv[2])
