"""Extracts facts and their triples in one language model call, which sees only the user's own sentences."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from backscroll.core.models.facts import SELF_ENTITY, Entity, EntityType, FactCandidate, Relation, Triple
from backscroll.core.text.dialogue_acts import is_likely_question, is_small_talk
from backscroll.core.text.message_text import sanitize_text
from backscroll.memory.conflicts import normalize_tokens
from backscroll.memory.extraction.exclusions import is_excluded
from backscroll.memory.extraction.explicit import parse_explicit_fact
from backscroll.providers.llm.prompt_data import to_prompt_json, truncate_text
from backscroll.providers.llm.structured import complete_structured
lazy from backscroll.providers.llm.client import LanguageModel

_MAX_INPUT_TOKENS = 800
_MAX_REPLY_TOKENS = 700
_MAX_FACTS = 8
_MAX_TRIPLES = 2
_MIN_SOURCE_WORD_FRACTION = 0.6
_MAX_CONFIDENCE = 0.95


# These classes' names are part of the schema sent to the model, as a docstring would be.
class _Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", str_strip_whitespace=True)


class _Triple(_Strict):
    source: str
    source_type: EntityType
    relation: Relation
    target: str
    target_type: EntityType
    negated: bool


class _Fact(_Strict):
    text: str
    scope: Literal["person", "conversation"]
    confidence: float = Field(ge=0, le=1)
    adds: bool
    triples: list[_Triple] = Field(json_schema_extra={"maxItems": _MAX_TRIPLES})


class _Reply(_Strict):
    # maxItems stops a small model from generating indefinitely. A longer list is truncated, not rejected.
    facts: list[_Fact] = Field(json_schema_extra={"maxItems": _MAX_FACTS})


async def extract_facts_with_model(
    model: LanguageModel, statements: Sequence[str]
) -> tuple[list[FactCandidate] | None, int]:
    """Return the grounded fact candidates that `model` finds in `statements`, and the tokens used.

    The candidates are None if the reply does not match the schema. Raises ProviderError.
    """
    source_text = truncate_text("\n".join(statements), _MAX_INPUT_TOKENS)
    data = to_prompt_json({"sentences": source_text.splitlines()})
    schema = _Reply.model_json_schema()
    reply = await complete_structured(model, _load_prompt(), data, schema=schema, max_tokens=_MAX_REPLY_TOKENS)
    if not (parsed := reply.validate_fields(_Reply)):
        return None, reply.tokens
    grounded_facts = [fact for fact in parsed.facts if _is_grounded_fact(fact.text, source_text)]
    return [_to_fact_candidate(fact, source_text) for fact in grounded_facts], reply.tokens


def _is_grounded_fact(text: str, source_text: str) -> bool:
    """Return whether `text` is an allowed statement whose names, and most of whose words, are in `source_text`.

    This rejects facts that the model invented or copied from its prompt.
    """
    if is_small_talk(text) or is_likely_question(text) or is_excluded(text):
        return False
    source_tokens, fact_tokens = set(normalize_tokens(source_text)), normalize_tokens(text)
    novel_tokens = [word for word in fact_tokens if word not in source_tokens]
    name_tokens = normalize_tokens(" ".join(word for word in text.split()[1:] if word != "I" and not word.islower()))
    max_novel_count = (1 - _MIN_SOURCE_WORD_FRACTION) * len(fact_tokens)
    return len(novel_tokens) <= max_novel_count and source_tokens.issuperset(name_tokens)


def _to_fact_candidate(fact: _Fact, source_text: str) -> FactCandidate:
    """Convert the model's `fact` to a candidate, dropping triples whose entities are not in `source_text`."""
    source_tokens = set(normalize_tokens(source_text))

    def build_entity(name: str, entity_type: EntityType) -> Entity | None:
        if name == SELF_ENTITY.name:
            return SELF_ENTITY
        name_tokens = normalize_tokens(name)
        is_grounded = name_tokens and source_tokens.issuperset(name_tokens)
        return Entity(sanitize_text(name), entity_type) if is_grounded else None

    triples = [
        Triple(source, triple.relation, target, triple.negated)
        for triple in fact.triples[:_MAX_TRIPLES]
        if (source := build_entity(triple.source, triple.source_type))
        and (target := build_entity(triple.target, triple.target_type))
    ]
    text = sanitize_text(" ".join(fact.text.split()))
    return FactCandidate(
        text,
        tuple(triples) or parse_explicit_fact(text).triples,
        min(fact.confidence, _MAX_CONFIDENCE),
        is_additive=fact.adds,
        is_conversation_scoped=fact.scope == "conversation",
    )


@cache
def _load_prompt() -> str:
    """Return the extraction system prompt, cached."""
    return (files("backscroll.memory.extraction") / "extraction.txt").read_text(encoding="utf-8").strip()
