"""Generates evaluation cases from members' questions and the replies to them."""

from collections.abc import AsyncIterator

from pydantic import BaseModel, ConfigDict

from backscroll.answering.prompts import load_prompt
from backscroll.core.models.records import Audience, Chat, get_message_number
from backscroll.core.text.dialogue_acts import is_likely_question, is_thanks
from backscroll.core.text.tokenization import get_index_terms, is_unspaced_script, tokenize_text
from backscroll.evaluation.dataset import EvaluationCase
from backscroll.providers.llm.prompt_data import to_prompt_json, truncate_text
from backscroll.providers.llm.structured import complete_structured
from backscroll.storage.db.database import Database
from backscroll.storage.search.replies import MessageWithReplies, SampledReply, sample_messages_with_replies
lazy from backscroll.providers.llm.client import LanguageModel

_SAMPLES_PER_CASE = 30
_MAX_ATTEMPTS_PER_CASE = 4
_MIN_CONTENT_WORDS = 4
_MIN_WORD_LENGTH = 4
_MAX_ANSWER_OVERLAP = 0.5
_MAX_REPLY_TOKENS = 250
_MAX_QUOTED_TOKENS = 300


# These two classes' names are part of the schemas sent to the model, as a docstring would be.
class _Rewording(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)
    question: str | None


class _Choice(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)
    answering: list[int]
    answer: str | None


async def generate_cases(
    database: Database, audience: Audience, chat: Chat, max_count: int, model: LanguageModel | None
) -> AsyncIterator[EvaluationCase]:
    """Yield up to `max_count` cases from a deterministic sample of `chat`.

    With `model`, questions are paraphrased and their replies filtered. Raises ProviderError.
    """
    async with database.transaction() as tx:
        sample = await sample_messages_with_replies(tx, audience, chat.key, max_count * _SAMPLES_PER_CASE)
    pairs = [(message, answers) for message in sample if (answers := _select_answer_replies(message))]
    # Prefer replies with thanks or reactions, which indicate that the reply answered the question.
    pairs.sort(key=lambda pair: not any(reply.has_positive_feedback for reply in pair[1]))
    generated_count = 0
    for question_message, answers in pairs[: max_count * _MAX_ATTEMPTS_PER_CASE]:
        question_text = await _paraphrase_question(model, question_message.text) if model else question_message.text
        if not question_text or any(_leaks_answer(question_text, reply.text) for reply in answers):
            continue
        reference = "\n".join(reply.text for reply in answers)
        if model:
            answers, reference = await _select_evidence(model, question_text, answers)
        if answers:
            yield EvaluationCase(
                chat=chat.title,
                question=question_text,
                kind="reworded" if model else "verbatim",
                evidence=tuple(get_message_number(message) for reply in answers for message in reply.message_ids),
                answer=reference,
                asked_in=question_message.message_id,
            )
            if (generated_count := generated_count + 1) == max_count:
                return


def _select_answer_replies(question_message: MessageWithReplies) -> list[SampledReply]:
    """Return the replies to `question_message` that can serve as evidence; none if it is not a usable question.

    Short replies are excluded: with the question hidden, a bare "yes" cannot be retrieved.
    """
    question = question_message.text
    if not is_likely_question(question) or len(_extract_content_terms(question)) < _MIN_CONTENT_WORDS:
        return []
    return [
        reply
        for reply in question_message.replies
        if len(_extract_content_terms(reply.text)) >= _MIN_CONTENT_WORDS
        and not (is_likely_question(reply.text) or is_thanks(reply.text) or _leaks_answer(question, reply.text))
    ]


def _leaks_answer(question: str, answer: str) -> bool:
    """Return whether `question` contains more than `_MAX_ANSWER_OVERLAP` of the content terms of `answer`."""
    answer_terms = _extract_content_terms(answer)
    return len(answer_terms & _extract_content_terms(question)) > _MAX_ANSWER_OVERLAP * len(answer_terms)


def _extract_content_terms(text: str) -> set[str]:
    """Return the stems of the long words in `text`, and the index terms of its runs in unspaced scripts."""
    terms = set()
    for word in tokenize_text(text):
        if is_unspaced_script(word):
            terms.update(get_index_terms(word))
        elif len(word) >= _MIN_WORD_LENGTH:
            terms.add(get_index_terms(word)[0])
    return terms


async def _paraphrase_question(model: LanguageModel, question: str) -> str | None:
    """Return the model's paraphrase of `question`, or None if it is missing or identical.

    The prompt contains no reply, so the answer cannot leak into the paraphrase.
    """
    paraphrase = await _run_prompt(model, "reword", {"question": question}, _Rewording)
    if paraphrase and paraphrase.question and tokenize_text(paraphrase.question) != tokenize_text(question):
        return paraphrase.question
    return None


async def _select_evidence(
    model: LanguageModel, question: str, replies: list[SampledReply]
) -> tuple[list[SampledReply], str]:
    """Return the `replies` that the model says answer `question`, and its reference answer; both may be empty."""
    numbered = dict(enumerate(replies, 1))
    entries = [
        {"n": number, "text": truncate_text(reply.text, _MAX_QUOTED_TOKENS)} for number, reply in numbered.items()
    ]
    choice = await _run_prompt(model, "choose_replies", {"question": question, "replies": entries}, _Choice)
    if not choice or not choice.answer:
        return [], ""
    return [reply for number, reply in numbered.items() if number in choice.answering], choice.answer


async def _run_prompt[Response: BaseModel](
    model: LanguageModel, prompt_name: str, data: object, response_type: type[Response]
) -> Response | None:
    """Run the prompt `prompt_name` on `data`; return the reply parsed as `response_type`, or None if invalid."""
    system, schema = load_prompt(prompt_name), response_type.model_json_schema()
    reply = await complete_structured(model, system, to_prompt_json(data), schema=schema, max_tokens=_MAX_REPLY_TOKENS)
    return reply.validate_fields(response_type)
