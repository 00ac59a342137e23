"""Runs one evaluation case through the answering pipeline and scores the answer with a judge model."""

import time
from dataclasses import dataclass

import regex

from backscroll.answering.generation.citations import CITATION
from backscroll.answering.pipeline import Answerer
from backscroll.answering.prompts import load_prompt
from backscroll.core.models.answers import Answer, Outcome, Question, Source
from backscroll.core.models.records import OPERATOR, Chat, MessageId, get_message_number
from backscroll.evaluation.dataset import EvaluationCase
from backscroll.providers.llm.prompt_data import to_prompt_json, truncate_text
from backscroll.providers.llm.structured import build_object_schema, complete_structured
from backscroll.providers.stages import run_optional_stage
lazy from backscroll.providers.llm.client import LanguageModel

_VERDICT_SCORES = {"correct": 1.0, "partly": 0.5, "wrong": 0.0}
_VERDICT = regex.compile(rf"\W*({'|'.join(_VERDICT_SCORES)})\b", regex.IGNORECASE)
_VERDICT_SCHEMA = build_object_schema({"verdict": {"type": "string", "enum": list(_VERDICT_SCORES)}})
_MAX_FIELD_TOKENS = 800
_MAX_VERDICT_TOKENS = 30


@dataclass(frozen=True, slots=True)
class CaseResult:
    """The ranking, answer, cost and score of one evaluation case."""

    case: EvaluationCase
    ranked_numbers: list[int]
    """Distinct message numbers, best first."""
    outcome: Outcome
    answered: bool
    text: str | None
    cited_numbers: list[list[int]]
    """The message numbers of each source that the answer cites or quotes."""
    confidence: float
    seconds: float
    tokens: int
    judge_score: float | None
    """0, 0.5 or 1. None if the judge was not called or returned no verdict."""

    def compute_recall(self, top_k: int) -> float:
        """Return the fraction of the evidence messages that are among the first `top_k` ranked messages."""
        evidence = set(self.case.evidence)
        return len(evidence.intersection(self.ranked_numbers[:top_k])) / len(evidence)

    def to_record(self) -> dict[str, object]:
        """Return the result as a JSON-serializable dict."""
        return {
            "message_ids": self.ranked_numbers,
            "answered": self.answered,
            "confidence": round(self.confidence, 4),
            "outcome": self.outcome,
            "shown": self.cited_numbers,
            "seconds": round(self.seconds, 3),
            "tokens": self.tokens,
            "points": self.judge_score,
            "question": self.case.question,
            "answer": self.text,
        }


async def run_case(
    answerer: Answerer, chat: Chat, case: EvaluationCase, judge: LanguageModel | None = None
) -> CaseResult:
    """Answer `case` in `chat` as the operator and return the timed result, scored by `judge` if given."""
    question = Question(
        case.question, (chat,), excluded_message_id=None if case.asked_in is None else MessageId(case.asked_in)
    )
    start_time = time.perf_counter()
    result = await answerer.answer_question(OPERATOR, question)
    seconds = time.perf_counter() - start_time
    answer = result.answer
    return CaseResult(
        case=case,
        ranked_numbers=list(
            dict.fromkeys(number for source in result.ranked_sources for number in _get_message_numbers(source))
        ),
        outcome=answer.outcome,
        answered=answer.is_answered,
        text=answer.text,
        cited_numbers=[_get_message_numbers(source) for source in answer.sources],
        confidence=max((source.confidence for source in result.ranked_sources), default=0.0),
        seconds=seconds,
        tokens=answer.tokens,
        judge_score=await _judge_answer(judge, case, answer) if judge and case.evidence and case.answer else None,
    )


def _get_message_numbers(source: Source) -> list[int]:
    """Return the Telegram message numbers of `source`."""
    return [get_message_number(stored_id) for stored_id in source.message_ids]


async def _judge_answer(judge: LanguageModel, case: EvaluationCase, answer: Answer) -> float | None:
    """Return the score of `answer` against the reference: 0 for a decline, None if `judge` gives no verdict."""
    if not answer.is_answered:
        return 0.0
    answer_text = CITATION.sub("", answer.text) if answer.text else "\n".join(source.text for source in answer.sources)
    fields = {"question": case.question, "reference": case.answer or "", "given": answer_text}
    data = to_prompt_json({name: truncate_text(text, _MAX_FIELD_TOKENS) for name, text in fields.items()})
    reply = await run_optional_stage(
        "writing",
        complete_structured(judge, load_prompt("judge"), data, max_tokens=_MAX_VERDICT_TOKENS, schema=_VERDICT_SCHEMA),
    )
    if not reply:
        return None
    # A server that ignores the schema may send the bare word.
    verdict = _VERDICT.match(str(reply.fields["verdict"]) if reply.fields else reply.text)
    return _VERDICT_SCORES[verdict[1].lower()] if verdict else None
