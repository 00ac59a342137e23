"""Names subjects from their keywords alone; no message text is sent to the model."""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files

import regex

from backscroll.providers.llm.structured import build_object_schema, complete_structured
lazy from backscroll.providers.llm.client import LanguageModel

_KEYWORDS_PER_NAME = 3
_MAX_TOKENS_PER_NAME = 25
# Without dots, slashes or an @, a name cannot become a link, a command or a mention.
_VALID_NAME = regex.compile(r"\w[\w ,&'’+#-]{1,47}")


def build_default_name(keywords: Sequence[str]) -> str:
    """Return the first few `keywords` joined by commas."""
    return ", ".join(keywords[:_KEYWORDS_PER_NAME])


async def generate_subject_names(
    model: LanguageModel, keywords_by_subject: Mapping[int, Sequence[str]]
) -> tuple[dict[int, str], int]:
    """Return the valid, distinct names that `model` gives, by subject id, and the tokens used. Raises ProviderError."""
    system = (files("backscroll.ingestion.subjects") / "subject_names.txt").read_text(encoding="utf-8").strip()
    data = {str(subject_id): " ".join(keywords) for subject_id, keywords in keywords_by_subject.items()}
    reply = await complete_structured(
        model,
        system,
        json.dumps(data, ensure_ascii=False),
        schema=build_object_schema({key: {"type": "string"} for key in data}),
        max_tokens=_MAX_TOKENS_PER_NAME * (len(data) + 1),
    )
    generated = reply.fields or {}
    names: dict[str, tuple[int, str]] = {}
    for subject_id in keywords_by_subject:
        if isinstance(name := generated.get(str(subject_id)), str) and _VALID_NAME.fullmatch(name := name.strip()):
            names.setdefault(name.casefold(), (subject_id, name))
    return dict(names.values()), reply.tokens
