"""Serializes sources and facts for a prompt within a token budget."""

from collections.abc import Sequence
from datetime import tzinfo

from backscroll.core.models.answers import Source
from backscroll.core.models.facts import RecalledFacts
from backscroll.core.models.records import Origin
from backscroll.providers.llm.prompt_data import to_prompt_json, truncate_text
from backscroll.providers.llm.tokens import count_tokens

_MAX_PARENT_TOKENS = 150
_MAX_NAME_TOKENS = 40
_MIN_TEXT_TOKENS = 100
_MAX_FACT_TOKENS_PER_SCOPE = 300


def build_source_entries(sources: Sequence[Source], token_budget: int, time_zone: tzinfo) -> list[dict[str, object]]:
    """Return prompt entries, numbered from 1, for the leading `sources` that fit `token_budget`.

    The last entry's text may be truncated.
    """
    has_multiple_chats = len({source.chat.key for source in sources}) > 1
    entries: list[dict[str, object]] = []
    for number, source in enumerate(sources, 1):
        entry: dict[str, object] = {"n": number}
        if has_multiple_chats:
            entry["chat"] = truncate_text(source.chat.title, _MAX_NAME_TOKENS)
        if source.origin in (Origin.DOCUMENT, Origin.ATTACHMENT):
            entry["origin"] = source.origin.name.lower()
        if source.label:
            entry["label"] = truncate_text(source.label, _MAX_NAME_TOKENS)
        if source.author:
            entry["author"] = truncate_text(source.author, _MAX_NAME_TOKENS)
        entry["date"] = f"{source.sent_at.astimezone(time_zone):%Y-%m-%d %H:%M}"
        if source.parent:
            entry["in_reply_to"] = truncate_text(source.parent.text, _MAX_PARENT_TOKENS)
        available_tokens = token_budget - count_tokens(to_prompt_json([entry | {"text": ""}]))
        if available_tokens < min(_MIN_TEXT_TOKENS, count_tokens(to_prompt_json(source.text))):
            break
        entry["text"] = truncate_text(source.text, available_tokens)
        token_budget -= count_tokens(to_prompt_json([entry]))
        entries.append(entry)
    return entries


def group_source_entries(entries: Sequence[dict[str, object]], sources: Sequence[Source]) -> dict[str, object]:
    """Split `entries` into "group_notes" (omitted if empty) and "sources", keeping their citation numbers."""
    note_entries = [entry for entry, source in zip(entries, sources, strict=False) if source.origin == Origin.NOTE]
    other_entries = [entry for entry in entries if entry not in note_entries]
    return ({"group_notes": note_entries} if note_entries else {}) | {"sources": other_entries}


def build_fact_sections(recalled: RecalledFacts) -> dict[str, list[str]]:
    """Return the recalled facts by prompt heading, each scope truncated to its token budget."""
    sections: dict[str, list[str]] = {}
    for heading, facts in (
        ("about_the_asker", recalled.user_facts),
        ("this_conversation", recalled.conversation_facts),
    ):
        token_budget = _MAX_FACT_TOKENS_PER_SCOPE
        for fact in facts:
            if (token_budget := token_budget - count_tokens(to_prompt_json(fact))) >= 0:
                sections.setdefault(heading, []).append(fact)
    return sections
