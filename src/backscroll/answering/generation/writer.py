"""Generates an answer with the language model and accepts it only if it is grounded in its sources."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

import regex

from backscroll.answering.generation.citations import CITATION, normalize_citations
from backscroll.answering.generation.grounding import SENTENCE_END, is_grounded
from backscroll.answering.generation.prompt import build_fact_sections, build_source_entries, group_source_entries
from backscroll.answering.generation.spoilers import reveals_uncited_spoiler
from backscroll.answering.prompts import load_prompt
from backscroll.core.models.answers import Answer, Outcome, Question, Source
from backscroll.providers.llm.prompt_data import to_prompt_json, truncate_text
from backscroll.providers.llm.tokens import count_tokens
lazy from backscroll.providers.llm.client import LanguageModel

_MAX_REPLY_TOKENS = 400
_MAX_QUESTION_TOKENS = 500
_MAX_INSTRUCTION_TOKENS = 300
_MAX_HISTORY_TOKENS = 150
_MAX_HISTORY_EXCHANGES = 2
_CHAT_TEMPLATE_TOKENS = 100
_MAX_REPLY_LENGTH = 4000
"""In characters, for servers that ignore `max_tokens`."""
_PROMPT_ECHO = regex.compile(
    r'"(?:sources|group_notes|about_the_asker|in_reply_to|n)": |reply (?:with exactly )?NO_ANSWER'
)
_DECLINE = regex.compile(r"NO\\?_ANSWER|\A\W*(?i:no[ _]answer)\W*\Z")


@dataclass(frozen=True, slots=True)
class GenerationResult:
    """The validated result of a model call. Without an answer or a decline, the reply was unusable."""

    answer: Answer | None = None
    """The WRITTEN answer, if the reply passed validation."""
    is_declined: bool = False
    """The model found no answer in the sources."""
    tokens: int = 0


async def generate_answer(
    model: LanguageModel,
    question: Question,
    sources: Sequence[Source],
    on_progress: Callable[[Answer], Awaitable[None]] | None = None,
) -> GenerationResult:
    """Generate and validate an answer to `question` from `sources`, which are ordered best first.

    `on_progress` receives each validated partial answer; a later sentence can still invalidate the whole. Raises
    ProviderError.
    """
    system_prompt, user_prompt, included_sources = _build_prompt(question, sources, model.context_tokens)
    if not included_sources:
        return GenerationResult(is_declined=not sources)
    validated_text, reported_text = "", None

    async def report_progress(text: str) -> None:
        """Pass the complete sentences of the streamed `text` to `on_progress` if they are new and valid."""
        nonlocal validated_text, reported_text
        if on_progress and (complete_text := _truncate_to_cited_sentences(text)) != validated_text:
            validated_text = complete_text
            answer = _validate_reply(complete_text, included_sources, question).answer
            if answer and answer.text != reported_text:
                reported_text = answer.text
                await on_progress(answer)

    reply = await model.complete(
        system_prompt, user_prompt, max_tokens=_MAX_REPLY_TOKENS, on_text=report_progress if on_progress else None
    )
    is_truncated = reply.is_truncated or len(reply.text) > _MAX_REPLY_LENGTH
    text = _truncate_to_cited_sentences(reply.text) if is_truncated else reply.text
    return replace(_validate_reply(text, included_sources, question), tokens=reply.tokens)


def _build_prompt(
    question: Question, sources: Sequence[Source], context_tokens: int
) -> tuple[str, str, Sequence[Source]]:
    """Return the system prompt, the user prompt and the leading `sources` that fit in `context_tokens`."""
    system_prompt = load_prompt("answer")
    if question.instruction:
        system_prompt += (
            f"\n\n{load_prompt('style')} {to_prompt_json(truncate_text(question.instruction, _MAX_INSTRUCTION_TOKENS))}"
        )
    question_data: dict[str, object] = {"today": f"{question.asked_at.astimezone(question.time_zone):%Y-%m-%d}"}
    question_data |= build_fact_sections(question.recalled_facts)
    if question.history:
        question_data["earlier"] = [
            {
                "question": truncate_text(exchange.question, _MAX_HISTORY_TOKENS),
                # Its citation numbers refer to other sources.
                "answer": truncate_text(CITATION.sub("", exchange.answer), _MAX_HISTORY_TOKENS),
            }
            for exchange in question.history[-_MAX_HISTORY_EXCHANGES:]
        ]
    question_data["question"] = truncate_text(question.text, _MAX_QUESTION_TOKENS)
    # A small model echoes a prompt that is only JSON. The reminder also puts our instructions after chat text.
    reminder = f"\n\n{load_prompt('answer_reminder')}"
    token_budget = (
        context_tokens
        - _MAX_REPLY_TOKENS
        - _CHAT_TEMPLATE_TOKENS
        - count_tokens(system_prompt + to_prompt_json(question_data) + reminder)
    )
    entries = build_source_entries(sources, token_budget, question.time_zone)
    return (
        system_prompt,
        to_prompt_json(group_source_entries(entries, sources) | question_data) + reminder,
        sources[: len(entries)],
    )


def _validate_reply(reply: str, sources: Sequence[Source], question: Question) -> GenerationResult:
    """Return `reply` as an answer if it is grounded in `sources`, as a decline, or else as unusable."""
    if _PROMPT_ECHO.search(reply):
        return GenerationResult()
    text, cited = normalize_citations(reply, sources)
    if _DECLINE.search(reply):
        # A reply that both cites and declines has found something.
        return GenerationResult(is_declined=not cited)
    if not is_grounded(text, cited, question) or reveals_uncited_spoiler(text, cited, sources):
        return GenerationResult()
    return GenerationResult(Answer(Outcome.WRITTEN, text, cited))


def _truncate_to_cited_sentences(text: str) -> str:
    """Return `text` up to the end of its last complete sentence that has a citation."""
    end_offset = start = 0
    for end in SENTENCE_END.finditer(text[:_MAX_REPLY_LENGTH]):
        if regex.search(r"\d[\]】］]", text[start : end.end()]):
            end_offset = end.end()
        start = end.end()
    return text[:end_offset]
