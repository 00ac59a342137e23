"""The LangChain baseline: PGVectorStore, sentence-transformers, and reranking of the top 100."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from langchain_classic.retrievers.document_compressors import CrossEncoderReranker
from langchain_core.cross_encoders import BaseCrossEncoder
from langchain_core.documents import Document
from langchain_huggingface import HuggingFaceEmbeddings
from langchain_postgres import PGEngine, PGVectorStore
from langchain_postgres.v2.hybrid_search_config import HybridSearchConfig, reciprocal_rank_fusion
from langchain_postgres.v2.indexes import HNSWIndex
from sentence_transformers import CrossEncoder

from benchmarks.speed.baselines.chunking import split_into_chunks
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
from benchmarks.speed.baselines.units import IndexItem
from benchmarks.speed.job import BenchmarkJob, sample_evenly, time_questions
from benchmarks.speed.results import compute_percentiles, log_progress

_SAMPLE_SIZE = 1_500
_UNTUNED_QUESTION_COUNT = 10
# Postgres's Russian configuration stems English words too.
_TEXT_SEARCH_CONFIG_BY_IS_ASCII = {True: "pg_catalog.english", False: "pg_catalog.russian"}


class CachingCrossEncoder(BaseCrossEncoder):
    """Records the model's scores. While `use_cache` is true, only new pairs are scored."""

    def __init__(self, model: CrossEncoder, **options: int) -> None:
        self._model, self._options, self.use_cache = model, options, False
        self.scores: dict[tuple[str, str], float] = {}

    def score(self, text_pairs: list[tuple[str, str]]) -> list[float]:
        """Return the relevance score of each (query, text) pair."""
        if pairs_to_score := [pair for pair in text_pairs if not (self.use_cache and pair in self.scores)]:
            self.scores.update(
                zip(pairs_to_score, self._model.predict(pairs_to_score, **self._options).tolist(), strict=True)
            )
        return [self.scores[pair] for pair in text_pairs]


class LangChainPipeline:
    """A retrieve-and-rerank pipeline. `tuned` adds HNSW, hybrid search, the fastest dtype and smaller batches."""

    def __init__(self, job: BenchmarkJob, *, tuned: bool) -> None:
        self._tuned = tuned
        self._language = _TEXT_SEARCH_CONFIG_BY_IS_ASCII[
            2 * sum(text.isascii() for text in job.questions) > len(job.questions)
        ]
        dtype_options = {"model_kwargs": {"dtype": BEST_DTYPE}} if tuned else {}
        batch_options = {"batch_size": RERANKER_BATCH_SIZE} if tuned else {}
        self.embeddings = HuggingFaceEmbeddings(model_name=job.embedder, model_kwargs=dict(dtype_options))
        self.encoder = CachingCrossEncoder(CrossEncoder(job.reranker, **dtype_options), **batch_options)
        self._reranker = CrossEncoderReranker(model=self.encoder, top_n=10)
        engine = PGEngine.from_connection_string(job.database_url.replace("postgresql:", "postgresql+asyncpg:"))
        engine.init_vectorstore_table("chunks", DIMENSIONS, **self._build_hybrid_options())
        self._store = PGVectorStore.create_sync(engine, self.embeddings, "chunks", **self._build_hybrid_options())

    @property
    def bulk_insert_sql(self) -> str:
        """The statement that copies the table `precomputed` into the store."""
        column, tsvector_expression = (
            (", content_tsv", f", to_tsvector('{self._language}', text)") if self._tuned else ("", "")
        )
        return f"""
            INSERT INTO chunks (langchain_id, content, embedding, langchain_metadata{column})
            SELECT gen_random_uuid(), text, embedding, json_build_object('ids', ids){tsvector_expression}
            FROM precomputed
        """

    def add_chunks(self, chunks: Sequence[IndexItem]) -> None:
        """Embed and store `chunks`."""
        self._store.add_documents([Document(text, metadata={"ids": ids}) for text, ids in chunks])

    def build_indexes(self) -> None:
        """Build the HNSW and full-text indexes, if the pipeline is tuned."""
        if self._tuned:
            self._store.apply_vector_index(HNSWIndex())
            self._store.apply_hybrid_search_index()

    def retrieve(self, question: str) -> list[Document]:
        """Return the top CANDIDATE_COUNT chunks for `question`."""
        return self._store.similarity_search(question, k=CANDIDATE_COUNT, **self._build_hybrid_options())

    def rank_messages(self, question: str) -> list[int]:
        """Retrieve and rerank for `question`, and return the message ids of the top 10 chunks."""
        top_chunks = self._reranker.compress_documents(self.retrieve(question), question)
        return [message_id for chunk in top_chunks for message_id in chunk.metadata["ids"]]

    def _build_hybrid_options(self) -> dict[str, HybridSearchConfig]:
        """Return new hybrid search options, or {} if untuned. The store mutates a config to keep its first query."""
        limits = {"primary_top_k": CANDIDATE_COUNT, "secondary_top_k": CANDIDATE_COUNT}
        config = HybridSearchConfig("content_tsv", self._language, fusion_function=reciprocal_rank_fusion, **limits)
        return {"hybrid_search_config": config} if self._tuned else {}


def main(job: BenchmarkJob, system: str) -> None:
    """Load the chat, then record the latency of each stage and found@10 under the section `system`."""
    tuned, record = system == "langchain-tuned", job.results.record
    scores_file = Path(job.cache_directory, "scores.json")
    if tuned:
        configure_index_scans(job)
    pipeline = LangChainPipeline(job, tuned=tuned)
    load_timings = load_items(
        job, split_into_chunks(job.read_text_messages()), _SAMPLE_SIZE, pipeline.add_chunks, pipeline.bulk_insert_sql
    )
    log_progress("Building indexes")
    index_seconds = measure_seconds(pipeline.build_indexes)
    vacuum_and_checkpoint(job)
    first_seconds = measure_seconds(lambda: pipeline.rank_messages(job.questions[0]))
    record(system, load_timings.extrapolate_metrics(index_seconds, first_seconds))
    record(
        system, {"embedding": compute_percentiles(time_questions(pipeline.embeddings.embed_query, job.questions)[0])}
    )
    record(system, {"retrieval": compute_percentiles(time_questions(pipeline.retrieve, job.questions)[0])})

    timed_questions = job.questions if tuned else sample_evenly(job.questions, _UNTUNED_QUESTION_COUNT)
    seconds, rankings = time_questions(pipeline.rank_messages, timed_questions)
    note = f"{load_timings.format_note('chunks')} "
    record(system, {"question": compute_percentiles(seconds)})
    if tuned:
        note += f"HNSW, hybrid search, and both models in {BEST_DTYPE}."
        scores_file.write_text(json.dumps(list(pipeline.encoder.scores.items())), encoding="utf-8")
    else:
        note += f"Whole questions were timed on {len(timed_questions)}."
        if scores_file.exists():
            note += " For found@10 it reused the tuned run's reranker scores."
            pipeline.encoder.scores |= {tuple(pair): score for pair, score in json.loads(scores_file.read_bytes())}
        pipeline.encoder.use_cache = True
        _, rankings = time_questions(pipeline.rank_messages, job.questions)
    record(system, job.compute_found_at_10(rankings) | {"note": note})


if __name__ == "__main__":
    main(BenchmarkJob.read(sys.argv[1]), sys.argv[2])
