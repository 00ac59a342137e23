"""Runs the product's retrieval on labelled questions and collects the candidates as training data."""

import json
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.wiring import Services
from backscroll.core.models.answers import Question
from backscroll.core.models.records import OPERATOR
from backscroll.providers.protocols import Reranker
from backscroll.retrieval.candidates import merge_candidates
from backscroll.retrieval.context import RetrievalContext
from backscroll.retrieval.query import Query, QueryRole
from backscroll.retrieval.ranking.pipeline import collect_passage_candidates
from backscroll.retrieval.ranking.ranker import PassageCandidate, assign_relevance
from backscroll.retrieval.retriever import retrieve_candidates
from backscroll.storage.search.queries import StoredPassage

TELEGRAM_DATASETS = ("crypto-en", "loadtest-ru")
LOCOMO = "locomo"
_LOCOMO_SAMPLE_STEP = 6
"""Every sixth LoCoMo question is used for training; the rest are held out."""


@dataclass(frozen=True)
class RankingExample:
    """A labelled question and its retrieved candidates, in ranked order."""

    dataset: str
    question_index: int
    question: str
    evidence: frozenset[int]
    has_hypothetical: bool
    candidates: Sequence[PassageCandidate]

    def is_evidence(self, candidate: PassageCandidate) -> bool:
        """Return whether `candidate` contains a message labelled as evidence."""
        return not self.evidence.isdisjoint(candidate.passage.message_ids)

    @cached_property
    def labels(self) -> np.ndarray:
        """Whether each candidate is evidence."""
        return np.array([self.is_evidence(candidate) for candidate in self.candidates])

    @cached_property
    def _feature_columns(self) -> dict[str, np.ndarray]:
        """The values of each feature, one per candidate."""
        rows = np.array([[*candidate.features.values()] for candidate in self.candidates], np.float32)
        return dict(zip(self.candidates[0].features, rows.T, strict=True))

    def build_feature_matrix(self, feature_names: Sequence[str]) -> np.ndarray:
        """Return a matrix with one row per candidate and one column per name in `feature_names`."""
        return np.stack([self._feature_columns[name] for name in feature_names], axis=1)

    def compute_recall(self, top_k: int) -> float:
        """Return the fraction of the evidence among the first `top_k` distinct messages."""
        message_ids = (message_id for candidate in self.candidates for message_id in candidate.passage.message_ids)
        ranked_ids = list(dict.fromkeys(message_ids))
        return len(self.evidence.intersection(ranked_ids[:top_k])) / len(self.evidence)


async def collect_examples(services: Services, data_directory: Path) -> list[RankingExample]:
    """Retrieve candidates for each question, without and with its HyDE text, and return the examples."""
    examples = []
    for dataset in (*TELEGRAM_DATASETS, LOCOMO):
        lines = (data_directory / "questions" / f"{dataset}.jsonl").read_text(encoding="utf-8").splitlines()
        for question_index, case in enumerate(
            map(json.loads, lines[:: _LOCOMO_SAMPLE_STEP if dataset == LOCOMO else 1])
        ):
            question = Question(case["question"], (await resolve_chat(services.database, case["chat"]),))
            context = RetrievalContext(services.database, services.models, OPERATOR, question)
            for hypothetical in dict.fromkeys(["", case.get("hypothetical", "")]):
                candidates = await _collect_candidates(context, hypothetical)
                examples.append(
                    RankingExample(
                        dataset,
                        question_index,
                        question.text,
                        frozenset(case["evidence"]),
                        bool(hypothetical),
                        candidates,
                    )
                )
    return examples


async def _collect_candidates(context: RetrievalContext, hypothetical: str) -> list[PassageCandidate]:
    """Return the candidates of the question and of the `hypothetical` answer, if any, without their vectors."""
    candidates = await retrieve_candidates(context, Query(context.question.text))
    if hypothetical:
        query = Query(hypothetical, QueryRole.HYPOTHETICAL_ANSWER)
        candidates = merge_candidates(candidates, await retrieve_candidates(context, query, candidates))
    return [_strip_vectors(candidate) for candidate in await collect_passage_candidates(context, candidates)]


def _strip_vectors(candidate: PassageCandidate) -> PassageCandidate:
    """Return `candidate` without the lexical and dense vectors of its passages, to save memory."""

    def strip_passage(passage: StoredPassage | None) -> Any:
        return passage and passage._replace(weights=b"", vector=None)

    context = candidate.context
    context = replace(context, parent=strip_passage(context.parent))
    return replace(candidate, passage=strip_passage(candidate.passage), context=context)


async def rerank_examples(
    reranker: Reranker, examples: Sequence[RankingExample], cache_file: Path
) -> list[RankingExample]:
    """Return `examples` with reranker scores, cached in `cache_file` because reranking dominates the run time."""
    cached_scores = pickle.loads(cache_file.read_bytes()) if cache_file.exists() else {}
    reranked = []
    for example in examples:
        pairs = [(example.question, candidate.reranker_text) for candidate in example.candidates]
        # The local reranker may score only a prefix of the texts in one call.
        while missing := [pair for pair in dict.fromkeys(pairs) if pair not in cached_scores]:
            scores = await reranker.score(example.question, [text for _, text in missing])
            cached_scores.update(zip(missing, scores, strict=False))
        reranked.append(
            replace(example, candidates=assign_relevance(example.candidates, [cached_scores[pair] for pair in pairs]))
        )
    cache_file.write_bytes(pickle.dumps(cached_scores))
    return reranked
