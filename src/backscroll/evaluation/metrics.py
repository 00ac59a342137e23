"""Aggregates case results into metrics. Rates are percentages, or None where the denominator is zero."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from backscroll.core.models.answers import Outcome
from backscroll.evaluation.runner import CaseResult

EvaluationMetrics = dict[str, float | None]

_DEFAULT_KIND = "other"


@dataclass(frozen=True, slots=True)
class EvaluationReport:
    """Metrics over all cases, and retrieval metrics for each kind of question."""

    overall: EvaluationMetrics
    by_kind: dict[str, EvaluationMetrics]


def build_report(results: Sequence[CaseResult], *, with_model: bool) -> EvaluationReport:
    """Aggregate `results` into a report; `with_model` adds the generation metrics."""
    answerable = [result for result in results if result.case.evidence]
    results_by_kind: dict[str, list[CaseResult]] = {}
    for result in answerable:
        results_by_kind.setdefault(result.case.kind or _DEFAULT_KIND, []).append(result)
    overall = (
        _compute_retrieval_metrics(answerable) | _compute_decline_metrics(results) | _compute_latency_metrics(results)
    )
    if with_model:
        overall |= _compute_generation_metrics(results)
    return EvaluationReport(
        overall, {kind: _compute_retrieval_metrics(results_by_kind[kind]) for kind in sorted(results_by_kind)}
    )


def _compute_retrieval_metrics(answerable: Sequence[CaseResult]) -> EvaluationMetrics:
    """Return the case count, the hit rates at 3, 10 and 50, and recall at 10."""
    hit_rates = {
        f"found@{k}": _compute_mean_percent(result.compute_recall(k) > 0 for result in answerable) for k in (3, 10, 50)
    }
    return {
        "answerable": len(answerable),
        **hit_rates,
        "recall@10": _compute_mean_percent(result.compute_recall(10) for result in answerable),
    }


def _compute_decline_metrics(results: Sequence[CaseResult]) -> EvaluationMetrics:
    """Return the decline rates for unanswerable cases and for cases with evidence in the top 10."""
    unanswerable = [result for result in results if not result.case.evidence]
    return {
        "unanswerable": len(unanswerable),
        "declined unanswerable": _compute_mean_percent(not result.answered for result in unanswerable),
        "declined found": _compute_mean_percent(
            not result.answered for result in results if result.case.evidence and result.compute_recall(10)
        ),
    }


def _compute_latency_metrics(results: Sequence[CaseResult]) -> EvaluationMetrics:
    """Return the p50 and p95 latency in milliseconds."""
    seconds = [result.seconds for result in results]
    return {
        f"latency p{percentile} ms": round(1000 * float(np.percentile(seconds, percentile))) for percentile in (50, 95)
    }


def _compute_generation_metrics(results: Sequence[CaseResult]) -> EvaluationMetrics:
    """Return citation accuracy, the judge's mean score and token usage."""
    generated = [result for result in results if result.outcome == Outcome.WRITTEN]
    scores = [result.judge_score for result in results if result.judge_score is not None]
    # A decline scores 0 without a verdict, so a failing judge would otherwise be reported as a score of 0.
    unjudged_count = sum(
        bool(result.case.evidence and result.case.answer) and result.judge_score is None for result in results
    )
    has_verdicts = any(result.answered and result.judge_score is not None for result in results)
    return {
        "written": len(generated),
        "citation accuracy": _compute_mean_percent(
            not set(cited).isdisjoint(result.case.evidence) for result in generated for cited in result.cited_numbers
        ),
        "answer score": _compute_mean_percent(scores) if has_verdicts or not unjudged_count else None,
        "not judged": unjudged_count,
        "tokens a question": round(fmean(result.tokens for result in results)),
    }


def _compute_mean_percent(fractions: Iterable[float]) -> float | None:
    """Return the mean of `fractions` as a percentage, or None if there are none."""
    return round(100 * fmean(values), 1) if (values := list(fractions)) else None
