"""Plans a query in one model call: the intent, a standalone question, a hypothetical answer and filters."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from backscroll.answering.generation.prompt import build_fact_sections
from backscroll.answering.intents import validate_planned_intent
from backscroll.answering.prompts import load_prompt
from backscroll.core.models.answers import Intent, IntentRequest, Question, QuestionFilters
from backscroll.core.text.tokenization import tokenize_text, transliterate
from backscroll.memory.extraction.sentences import has_first_person_word
from backscroll.providers.llm.prompt_data import to_prompt_json, truncate_text
from backscroll.providers.llm.structured import StructuredCompletion, build_object_schema, complete_structured
lazy from backscroll.providers.llm.client import LanguageModel

_MAX_REPLY_TOKENS = 350
_MAX_QUESTION_TOKENS = 500
_MAX_HISTORY_TOKENS = 150
_MAX_HISTORY_QUESTIONS = 3
_MAX_CHAT_INFO_TOKENS = 200
_MAX_FIELD_LENGTH = 600
_MIN_YEAR = 2000
_NAME_PREFIX_LENGTH = 3
_MAX_NAME_WORDS = 4
_FIELDS = ("standalone", "hypothetical", "person", "first_day", "last_day", "topic", "need", "fact")


@dataclass(frozen=True, slots=True)
class QueryPlan:
    """The planner's validated output for one question."""

    standalone_question: str
    hypothetical_answer: str
    """An invented answer (HyDE), used only for retrieval. May be empty."""
    filters: QuestionFilters
    """Inferred from the question, so they only boost."""
    tokens: int
    intent_request: IntentRequest


async def plan_query(model: LanguageModel, question: Question, common_words: Sequence[str] = ()) -> QueryPlan:
    """Ask `model` for a query plan and return it validated against `question`.

    `common_words` show the chat's language. Raises ProviderError.
    """
    # To prevent prompt injection, no message text is sent. That excludes earlier answers, which quote messages.
    data = {
        "chats": truncate_text("; ".join(chat.title for chat in question.chats), _MAX_CHAT_INFO_TOKENS),
        "common_words": truncate_text(" ".join(common_words), _MAX_CHAT_INFO_TOKENS),
        "today": f"{question.asked_at.astimezone(question.time_zone):%A %Y-%m-%d}",
        "earlier_questions": [
            truncate_text(exchange.question, _MAX_HISTORY_TOKENS)
            for exchange in question.history[-_MAX_HISTORY_QUESTIONS:]
        ],
        **build_fact_sections(question.recalled_facts),
        "question": truncate_text(question.text, _MAX_QUESTION_TOKENS),
    }
    intents = [intent for intent in Intent if intent in (Intent.HISTORY, Intent.DOCUMENTS, *question.allowed_intents)]
    reply = await complete_structured(
        model,
        load_prompt("plan"),
        to_prompt_json(data),
        schema=_build_plan_schema(intents),
        max_tokens=_MAX_REPLY_TOKENS,
        keep_truncated_string=True,
    )
    fields = _select_plan_fields(reply)
    recalled = question.recalled_facts
    may_depend_on_context = (
        question.history
        or recalled.conversation_facts
        or (recalled.user_facts and has_first_person_word(question.text))
    )
    standalone = fields.get("standalone", question.text) if may_depend_on_context else question.text
    filters = _parse_filters(fields, question)
    intent = next((intent for intent in intents if intent == fields.get("need")), Intent.HISTORY)
    intent_request = validate_planned_intent(intent, fields.get("fact", ""), filters, question)
    return QueryPlan(standalone, fields.get("hypothetical", ""), filters, reply.tokens, intent_request)


def _build_plan_schema(intents: Sequence[Intent]) -> dict[str, object]:
    """Return the JSON schema of a plan whose "need" is one of `intents`."""
    properties: dict[str, object] = {name: {"type": ["string", "null"]} for name in _FIELDS}
    properties |= {"hypothetical": {"type": "string"}, "need": {"type": "string", "enum": list(intents)}}
    return build_object_schema(properties)


def _select_plan_fields(reply: StructuredCompletion) -> dict[str, str]:
    """Return the non-empty string fields of `reply`. A reply in prose is treated as the hypothetical answer."""
    fields = {"hypothetical": reply.text} if reply.fields is None else reply.fields
    texts = {name: value.strip()[:_MAX_FIELD_LENGTH] for name, value in fields.items() if isinstance(value, str)}
    return {name: text for name, text in texts.items() if text.lower() not in ("", "null", "none")}


def _parse_filters(fields: dict[str, str], question: Question) -> QuestionFilters:
    """Return the filters in `fields`, dropping an impossible period and names absent from the question."""
    question_text = " ".join([*(exchange.question for exchange in question.history), question.text])
    since = _parse_day_start(fields.get("first_day"), question.time_zone)
    until = _parse_day_start(fields.get("last_day"), question.time_zone, day_offset=1)
    if since and (since > question.asked_at or (until and until <= since)):
        since = until = None
    person = _validate_name(fields.get("person"), question_text)
    topic = _validate_name(fields.get("topic"), question_text)
    return QuestionFilters(person=person, since=since, until=until, topic=topic)


def _parse_day_start(day: str | None, time_zone: tzinfo, day_offset: int = 0) -> datetime | None:
    """Return midnight in `time_zone`, `day_offset` days after the ISO date `day`; None if invalid or too early."""
    try:
        timestamp = datetime.combine(date.fromisoformat((day or "")[:10]) + timedelta(day_offset), time(), time_zone)
    except ValueError, OverflowError:
        return None
    return timestamp if timestamp.year >= _MIN_YEAR else None


def _validate_name(name: str | None, question_text: str) -> str | None:
    """Return `name` if it occurs in `question_text`, else None.

    Weak models fill every field. Only prefixes are compared, because names inflect.
    """
    prefixes = [transliterate(word)[:_NAME_PREFIX_LENGTH] for word in tokenize_text(name or "")]
    transliterated = " ".join(transliterate(word) for word in tokenize_text(question_text))
    is_name = 0 < len(prefixes) <= _MAX_NAME_WORDS and tokenize_text(name or "") != tokenize_text(question_text)
    return name if is_name and all(prefix in transliterated for prefix in prefixes) else None
