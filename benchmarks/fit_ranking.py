"""Fits the ranking and confidence weights, writes them into the package, and prints what each stage adds.

The shared chats must be imported and embedded first. Every metric is cross-validated: a question is ranked by
weights that were fitted without it.
"""

import argparse
import asyncio
import gc
import json
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from ranking_data import LOCOMO, RankingExample, collect_examples, rerank_examples
from ranking_fitting import FittedWeights, fit_listwise_weights, fit_logistic_weights

from backscroll.cli.wiring import open_services
from backscroll.core.settings import load_settings
from backscroll.retrieval.ranking.confidence import ANSWER_THRESHOLD, assign_confidence, extract_confidence_features
from backscroll.retrieval.ranking.pipeline import RERANK_COUNT
from backscroll.retrieval.ranking.ranker import WEIGHTS_FILE, select_shortlist

FOLD_COUNT = 5
QUOTED_SOURCE_COUNT = 5
TARGET_FALSE_DECLINE_RATE = 0.085

# Hand-set weights.
# The labelled chats have no reactions, pins, known admins, notes or documents, and their questions name no topic.
# Nor do they reward the newer of two equal answers, or a serious answer over a joke, as readers do.
FIXED_RANKING_WEIGHTS = {
    "reactions": 0.3,
    "pinned": 0.5,
    "by_admin": 0.4,
    "is_note": 2.0,
    "is_document": 0.5,
    "heading_named": 1.0,
    "in_topic": 2.5,
    "shared_subject": 0.2,
    "recent": 0.5,
    "jokes": -0.5,
    "near_verbatim": 0.0,
    "words_in_a_small_chat": 0.0,
}
# These cannot be learnt: the labelled chats are large, no question is near verbatim, and nobody in the chat asked
# the unanswerable ones.
FIXED_CONFIDENCE_WEIGHTS = {
    "only_asks": -8.0,
    "open_question": -6.0,
    "hangs_on_a_guess": -2.0,
    "is_note": 0.5,
    "near_verbatim": 12.0,
    "heading_named": 2.5,
    "words_in_a_small_chat": 1.5,
}
COMMON_CONFIDENCE_FEATURES = ["constant", "lacks_a_name", "in_focus"]
FEATURES_WITH_RERANKER = ["relevance", "best_relevance"]
FEATURES_WITHOUT_RERANKER = ["lacks_words"]

FEATURES_BY_STAGE = {
    "Words": ["words"],
    "+ vectors": ["meaning"],
    "+ threads": [
        *("meaning_or_parent's", "coverage_with_parent", "thread_words", "thread_meaning", "coverage_around"),
        *("lacks_words", "lacks_a_name", "further_down_the_thread", "reply_matches", "hangs_on_a_guess"),
    ],
    "+ answers above questions": [
        *("answers_matching_question", "asks", "only_asks", "several_messages", "has_link", "jokes", "thanked"),
        "by_regular",
    ],
    "+ who and when": ["by_person", "in_period", "around_period"],
    "+ recency": ["recent", "recent_if_wanted"],
    "+ subjects": ["shared_subject"],
}


def rank_cross_validated(
    examples: Sequence[RankingExample], feature_names: Collection[str] | None = None
) -> list[RankingExample]:
    """Return `examples`, each shortlisted with weights fitted on the other folds."""
    ranked = []
    for fold in range(FOLD_COUNT):
        weights = fit_ranking_weights(
            [example for example in examples if example.question_index % FOLD_COUNT != fold], feature_names
        )
        held_out = [example for example in examples if example.question_index % FOLD_COUNT == fold]
        ranked += [
            replace(example, candidates=select_shortlist(example.candidates, weights, RERANK_COUNT))
            for example in held_out
        ]
    return ranked


def fit_ranking_weights(
    examples: Sequence[RankingExample], feature_names: Collection[str] | None = None
) -> FittedWeights:
    """Return ranking weights for `feature_names` (default: all), keeping FIXED_RANKING_WEIGHTS."""
    feature_names = feature_names or examples[0].candidates[0].features
    return fit_listwise_weights(
        examples,
        list(feature_names),
        {name: FIXED_RANKING_WEIGHTS[name] for name in feature_names if name in FIXED_RANKING_WEIGHTS},
    )


def fit_confidence_weights(examples: Sequence[RankingExample], extra_features: Sequence[str]) -> FittedWeights:
    """Return confidence weights that separate evidence from the top candidates of unanswerable questions.

    The intercept is shifted so that TARGET_FALSE_DECLINE_RATE of the retrieved answers are declined.
    """
    examples = [example for example in examples if example.dataset != LOCOMO and not example.has_hypothetical]
    rows, labels = zip(
        *(
            (features, bool(example.evidence))
            for example in examples
            for candidate, features in zip(
                example.candidates[:QUOTED_SOURCE_COUNT], extract_confidence_features(example.candidates), strict=False
            )
            if not example.evidence or example.is_evidence(candidate)
        ),
        strict=True,
    )
    weights = fit_logistic_weights(
        rows, labels, [*COMMON_CONFIDENCE_FEATURES, *extra_features], FIXED_CONFIDENCE_WEIGHTS
    )
    cutoff = np.quantile(
        [
            compute_max_confidence(example, weights)
            for example in examples
            if example.evidence and example.compute_recall(10)
        ],
        TARGET_FALSE_DECLINE_RATE,
    )
    return weights | {"constant": round(weights["constant"] - math.log(cutoff / (1 - cutoff)), 2)}


def compute_max_confidence(example: RankingExample, weights: FittedWeights) -> float:
    """Return the highest confidence among the first QUOTED_SOURCE_COUNT candidates of `example`."""
    return max(
        candidate.confidence for candidate in assign_confidence(example.candidates, weights)[:QUOTED_SOURCE_COUNT]
    )


def print_stage_metrics(name: str, examples: Sequence[RankingExample], *, with_hypothetical: bool = False) -> None:
    """Print a Markdown table row with found@3, found@10 and LoCoMo recall@10."""
    answerable = [example for example in examples if example.evidence and example.has_hypothetical == with_hypothetical]
    hit_rates = [
        np.mean([example.compute_recall(top_k) > 0 for example in answerable if example.dataset != LOCOMO])
        for top_k in (3, 10)
    ]
    locomo_recalls = [example.compute_recall(10) for example in answerable if example.dataset == LOCOMO]
    cells = [f"{100 * rate:.1f}" for rate in hit_rates] + [
        f"{100 * np.mean(locomo_recalls):.1f}" if locomo_recalls else ""
    ]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_decline_rates(name: str, examples: Sequence[RankingExample], extra_features: Sequence[str]) -> None:
    """Print the cross-validated decline rates of unanswerable questions and of those whose answer was retrieved."""
    telegram_examples = [example for example in examples if example.dataset != LOCOMO and not example.has_hypothetical]
    fold_weights = [
        fit_confidence_weights(
            [example for example in telegram_examples if example.question_index % FOLD_COUNT != fold], extra_features
        )
        for fold in range(FOLD_COUNT)
    ]
    declined = [
        (example, compute_max_confidence(example, fold_weights[example.question_index % FOLD_COUNT]) < ANSWER_THRESHOLD)
        for example in telegram_examples
    ]
    true_decline_rate = np.mean([is_declined for example, is_declined in declined if not example.evidence])
    false_decline_rate = np.mean(
        [is_declined for example, is_declined in declined if example.evidence and example.compute_recall(10)]
    )
    print(
        f"{name}: declined {100 * true_decline_rate:.1f}% of the unanswerable and {100 * false_decline_rate:.1f}% "
        "of the found"
    )


def print_cross_dataset_metrics(examples: Sequence[RankingExample]) -> None:
    """Print the metrics when each dataset is ranked with weights fitted on the other datasets."""
    ranked = []
    for dataset in {example.dataset for example in examples}:
        weights = fit_ranking_weights([example for example in examples if example.dataset != dataset])
        ranked += [
            replace(example, candidates=select_shortlist(example.candidates, weights, RERANK_COUNT))
            for example in examples
            if example.dataset == dataset
        ]
    print_stage_metrics("Reranked, with final weights from the other chats only", ranked)


async def main(data_directory: Path, cache_file: Path, *, show_stages: bool) -> None:
    """Collect candidates, print the cross-validated metrics and write the fitted weights to the package."""
    # Half a million candidates stay alive throughout, and the garbage collector would traverse them repeatedly.
    gc.disable()
    async with open_services(load_settings()) as services:
        examples = await collect_examples(services, data_directory)
        print("| | found@3 | found@10 | LoCoMo recall@10 |\n|---|---|---|---|")
        feature_names: list[str] = []
        for stage, stage_features in FEATURES_BY_STAGE.items() if show_stages else ():
            feature_names += stage_features
            print_stage_metrics(
                stage,
                rank_cross_validated([example for example in examples if not example.has_hypothetical], feature_names),
            )
        shortlisted = rank_cross_validated(examples)
        print_stage_metrics("Shortlist", shortlisted)
        reranked = await rerank_examples(services.models.reranker, shortlisted, cache_file)
    final = rank_cross_validated(reranked)
    print_stage_metrics("+ reranking", final)
    print_stage_metrics("+ HyDE", final, with_hypothetical=True)
    print_cross_dataset_metrics(reranked)
    print_decline_rates("With the reranker", final, FEATURES_WITH_RERANKER)
    print_decline_rates("Without it", shortlisted, FEATURES_WITHOUT_RERANKER)
    weights = {
        "shortlist": fit_ranking_weights(examples),
        "final": fit_ranking_weights(reranked),
        "confidence": fit_confidence_weights(final, FEATURES_WITH_RERANKER),
        "confidence_without_reranker": fit_confidence_weights(shortlisted, FEATURES_WITHOUT_RERANKER),
    }
    WEIGHTS_FILE.write_text(json.dumps(weights, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the directory that contains questions/")
    parser.add_argument("cache", type=Path, help="a cache file for the reranker's scores")
    parser.add_argument("--stages", action="store_true", help="also print what each stage before reranking adds")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.shared, arguments.cache, show_stages=arguments.stages))
