"""The memory operations that the interfaces call. The caller checks that the user may act for the owner."""

import asyncio
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import StrEnum

from backscroll.core.errors import BackscrollError, ProviderError
from backscroll.core.models.facts import Fact, FactCandidate, FactOwner, RecalledFacts
from backscroll.core.models.records import NO_TOPIC, ChatKey, MessageId
from backscroll.core.settings import Settings
from backscroll.core.text.message_text import sanitize_text
from backscroll.core.text.tokenization import tokenize_text
from backscroll.memory.extraction.exclusions import contains_secret
from backscroll.memory.extraction.expiry import split_expiry
from backscroll.memory.extraction.explicit import parse_explicit_fact
from backscroll.memory.extraction.llm import extract_facts_with_model
from backscroll.memory.extraction.patterns import extract_facts_with_patterns
from backscroll.memory.extraction.sentences import has_first_person_word, select_statements
from backscroll.memory.relevance import rank_facts
from backscroll.memory.store import UpsertResult, upsert_fact
from backscroll.storage import facts as storage
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.notes import copy_note_links, link_note
from backscroll.storage.privacy.erasure_log import log_fact_erasure
from backscroll.storage.privacy.user_data import list_users_erased_since
lazy from backscroll.providers.llm.client import LanguageModel

log = logging.getLogger(__name__)

CONVERSATION_IDLE_TIMEOUT = timedelta(minutes=30)
MAX_NOTES = 500
_MAX_CONVERSATION_FACTS = 10
_MAX_RECALLED_FACTS = 12
_RECALL_TIMEOUT_SECONDS = 1
_BACKGROUND_EXTRACTION_TIMEOUT_SECONDS = 40
_FOREGROUND_EXTRACTION_TIMEOUT_SECONDS = 6
_MAX_KEYWORD_QUERY_WORDS = 2


class FactErrorCode(StrEnum):
    """Why a fact was rejected. Each value is the error message template."""

    EMPTY = "There is nothing to remember in that."
    TOO_LONG = "A fact may have at most {limit} characters."
    SECRET = "Passwords, keys, and card and id numbers are not kept."
    FULL = "There is room for {limit} facts: forget one first."
    ERASED = "That person has just been erased."


class FactRejectedError(BackscrollError):
    """A fact was not stored. `limit` is the limit that it exceeded, if any."""

    def __init__(self, code: FactErrorCode, limit: int = 0) -> None:
        super().__init__(code.format(limit=limit))
        self.code, self.limit = code, limit


@dataclass(frozen=True, slots=True)
class ConversationTurn:
    """The sender, time and location of a message to the bot."""

    user_id: int
    sent_at: datetime
    chat_key: ChatKey | None = None
    """None in the user's private chat."""
    topic: int = NO_TOPIC

    @property
    def conversation_owner(self) -> FactOwner:
        """The owner of this conversation's facts."""
        return FactOwner.for_conversation(self.user_id, self.chat_key, self.topic)


@dataclass(frozen=True, slots=True)
class MemoryStore:
    """Stores, extracts, recalls and deletes the facts of users, groups and conversations."""

    database: Database
    settings: Settings

    async def list_facts(self, owner: FactOwner) -> list[Fact]:
        """Return the facts of `owner`."""
        async with self.database.transaction() as tx:
            return await storage.list_facts(tx, owner)

    async def add_fact(
        self,
        owner: FactOwner,
        text: str,
        *,
        author_id: int | None = None,
        stated_at: datetime | None = None,
        question_message_id: MessageId | None = None,
        permanent: bool = False,
    ) -> UpsertResult:
        """Store `text` as a manual fact of `owner`, and return the result. Raise FactRejectedError if it is refused.

        `question_message_id` is the question that a group's note answers. With `permanent`, an expiry suffix is
        stored as text.
        """
        candidate = self._validate_explicit_fact(owner, sanitize_text(text), permanent=permanent)
        stated_at = stated_at or datetime.now(UTC)
        async with self.database.transaction() as tx:
            if author_id:
                await storage.lock_user(tx, author_id)
                if author_id in await list_users_erased_since(tx, stated_at):
                    raise FactRejectedError(FactErrorCode.ERASED)
            result = await upsert_fact(
                tx, owner, candidate, stated_at, self._get_fact_limit(owner), author_id if owner.is_group else None
            )
            if not result:
                raise FactRejectedError(FactErrorCode.FULL, self._get_fact_limit(owner))
            if question_message_id and owner.is_group:
                await link_note(tx, owner.chat, result.fact.id, question_message_id)
        return result

    async def update_fact(
        self, owner: FactOwner, fact_id: int, text: str, *, author_id: int | None = None, permanent: bool = False
    ) -> Fact | None:
        """Set the text of the fact `fact_id` and return the fact, or None if `owner` has no such fact.

        The id is unchanged, so a note stays linked to its question. With `permanent`, the expiry is removed and an
        expiry suffix is stored as text.
        """
        async with self.database.transaction() as tx:
            if not (old_fact := (await _lock_facts(tx, owner)).get(fact_id)):
                return None
            # A suffix that was stored as text stays text.
            is_literal = permanent or split_expiry(text.strip())[1] == split_expiry(old_fact.text)[1]
            candidate = self._validate_explicit_fact(owner, sanitize_text(text), permanent=is_literal)
            new_fact = replace(
                old_fact,
                text=candidate.text,
                is_manual=True,
                confidence=candidate.confidence,
                renewed_at=datetime.now(UTC),
                lifetime=None if permanent else candidate.lifetime or old_fact.lifetime,
                author=author_id if owner.is_group else None,
                triples=candidate.triples,
            )
            return await storage.save_fact(tx, owner, new_fact)

    async def remove_expiry(self, owner: FactOwner, fact_id: int, suffix: str = "") -> Fact | None:
        """Make the fact `fact_id` permanent and return it, or None if `owner` has no such fact.

        `suffix` is an expiry suffix that was meant as text. It is appended again if the fact still expires.
        """
        async with self.database.transaction() as tx:
            if not (fact := (await _lock_facts(tx, owner)).get(fact_id)) or not fact.lifetime:
                return fact
            if suffix:
                candidate = self._validate_explicit_fact(owner, f"{fact.text} {suffix}", permanent=True)
                fact = replace(fact, text=candidate.text, triples=candidate.triples)
            return await storage.save_fact(tx, owner, replace(fact, lifetime=None))

    async def replace_fact(self, owner: FactOwner, old_id: int, new_id: int) -> Fact | None:
        """Delete the fact `old_id` in favour of `new_id` and return it. Return None unless `owner` has both."""
        async with self.database.transaction() as tx:
            facts = await _lock_facts(tx, owner)
            if old_id == new_id or old_id not in facts or new_id not in facts:
                return None
            if owner.is_group:
                await copy_note_links(tx, owner.chat, old_id, new_id)
            await _erase_facts(tx, owner, [old_id])
            return facts[old_id]

    async def restore_superseded(self, owner: FactOwner, fact_id: int, *, keep_both: bool = False) -> tuple[Fact, ...]:
        """Restore and return the facts that `fact_id` superseded. If any, delete it unless `keep_both`."""
        async with self.database.transaction() as tx:
            if not (fact := (await _lock_facts(tx, owner)).get(fact_id)) or not fact.superseded:
                return ()
            await storage.set_successor(tx, owner, fact.superseded, None)
            if not keep_both:
                await _erase_facts(tx, owner, [fact_id])
            return fact.superseded

    async def delete_facts(self, owner: FactOwner, fact_ids: Collection[int] | None = None) -> int:
        """Delete `fact_ids`, or all facts of `owner` if None, and return the number deleted.

        The deletion time is recorded, so that an extraction in progress cannot restore them.
        """
        async with self.database.transaction() as tx:
            await storage.lock_owner(tx, owner)
            return await _erase_facts(tx, owner, fact_ids)

    async def get_preferences(self, user_id: int) -> storage.MemoryPreferences:
        """Return the user's memory preferences."""
        async with self.database.transaction() as tx:
            return await storage.get_memory_preferences(tx, user_id)

    async def update_preferences(self, user_id: int, **changes: bool) -> None:
        """Set the user's memory preferences named in `changes`."""
        async with self.database.transaction() as tx:
            await storage.lock_user(tx, user_id)
            await storage.update_memory_preferences(tx, user_id, **changes)

    async def recall_facts(self, turn: ConversationTurn, question: str) -> RecalledFacts:
        """Return the facts that an answer to `question` may use in `turn`, and renew the conversation's facts.

        On an error or timeout, log it and return no facts.
        """
        try:
            async with asyncio.timeout(_RECALL_TIMEOUT_SECONDS), self.database.transaction() as tx:
                can_use_personal = not turn.chat_key or (await storage.get_memory_preferences(tx, turn.user_id)).shares
                personal_facts = (
                    await storage.list_facts(tx, FactOwner.for_user(turn.user_id)) if can_use_personal else []
                )
                if conversation_facts := await storage.list_facts(tx, turn.conversation_owner):
                    await storage.renew_facts(tx, turn.conversation_owner)
        except Exception as error:
            log.warning("Skipping memory recall: %s", type(error).__name__)
            return RecalledFacts()
        return RecalledFacts(
            tuple(fact.text for fact in rank_facts(personal_facts, question)[:_MAX_RECALLED_FACTS]),
            tuple(fact.text for fact in conversation_facts),
            tuple(triple.target.name for fact in conversation_facts for triple in fact.triples if not triple.negated),
        )

    async def extract_and_store_facts(
        self, turn: ConversationTurn, text: str, model: LanguageModel | None, *, is_foreground: bool = False
    ) -> tuple[list[UpsertResult], int]:
        """Extract and store facts from `text`, the user's own message; return the results and the tokens used.

        Do nothing if extraction is disabled. `is_foreground` selects the shorter model timeout.
        """
        statements = select_statements(text)
        if (
            not statements
            or self.settings.fact_threshold == 1
            or not (await self.get_preferences(turn.user_id)).extracts
        ):
            return [], 0
        timeout = _FOREGROUND_EXTRACTION_TIMEOUT_SECONDS if is_foreground else _BACKGROUND_EXTRACTION_TIMEOUT_SECONDS
        candidates, tokens = await _extract_candidates(text, statements, model, timeout)
        threshold, max_length = self.settings.fact_threshold, self.settings.longest_fact
        accepted = [
            candidate
            for candidate in candidates
            if candidate.confidence >= threshold and len(candidate.text) <= max_length
        ]
        return await self._store_extracted(turn, accepted[: self.settings.facts_per_turn]) if accepted else [], tokens

    async def _store_extracted(self, turn: ConversationTurn, candidates: Sequence[FactCandidate]) -> list[UpsertResult]:
        """Upsert `candidates` and return the results; none if the user opted out, deleted facts or was erased since."""
        results = []
        async with self.database.transaction() as tx:
            await storage.lock_user(tx, turn.user_id)
            preferences = await storage.get_memory_preferences(tx, turn.user_id)
            is_withdrawn = not preferences.extracts or (preferences.forgot_at and preferences.forgot_at >= turn.sent_at)
            if is_withdrawn or turn.user_id in await list_users_erased_since(tx, turn.sent_at):
                return []
            for candidate in candidates:
                owner, lifetime = FactOwner.for_user(turn.user_id), candidate.lifetime
                if candidate.is_conversation_scoped:
                    owner, lifetime = turn.conversation_owner, CONVERSATION_IDLE_TIMEOUT
                with_lifetime = replace(candidate, lifetime=lifetime)
                results.append(await upsert_fact(tx, owner, with_lifetime, turn.sent_at, self._get_fact_limit(owner)))
        return [result for result in results if result]

    def _validate_explicit_fact(self, owner: FactOwner, text: str, *, permanent: bool) -> FactCandidate:
        """Parse `text` into a manual candidate. Raise FactRejectedError if too long, empty or a personal secret."""
        max_length = self.settings.longest_fact
        # Twice the limit allows for a lifetime phrase and keeps longer input away from the patterns.
        if (
            len(text) > 2 * max_length
            or len((candidate := parse_explicit_fact(text, permanent=permanent)).text) > max_length
        ):
            raise FactRejectedError(FactErrorCode.TOO_LONG, max_length)
        if not tokenize_text(candidate.text):
            raise FactRejectedError(FactErrorCode.EMPTY)
        # Admins may publish a secret, such as an entry code, in a group's note.
        if not owner.is_group and contains_secret(candidate.text):
            raise FactRejectedError(FactErrorCode.SECRET)
        return candidate

    def _get_fact_limit(self, owner: FactOwner) -> int:
        """Return the maximum number of facts that `owner` may have."""
        if owner.is_group:
            return MAX_NOTES
        return _MAX_CONVERSATION_FACTS if owner.is_conversation else self.settings.facts_per_person


async def _lock_facts(tx: Transaction, owner: FactOwner) -> dict[int, Fact]:
    """Acquire the lock of `owner`, and return their current facts by id."""
    await storage.lock_owner(tx, owner)
    return {fact.id: fact for fact in await storage.list_facts(tx, owner)}


async def _erase_facts(tx: Transaction, owner: FactOwner, fact_ids: Collection[int] | None) -> int:
    """Delete facts with their history, invalidate running extractions, and return the count. Needs the lock."""
    if not owner.is_group:
        await storage.update_memory_preferences(tx, owner.person, forgot_at=await storage.get_database_time(tx))
    if fact_ids is not None:
        fact_ids = await storage.add_history_ids(tx, fact_ids)
    await log_fact_erasure(tx, owner, fact_ids)
    return await storage.delete_facts(tx, owner, fact_ids)


async def _extract_candidates(
    text: str, statements: Sequence[str], model: LanguageModel | None, timeout_seconds: float
) -> tuple[list[FactCandidate], int]:
    """Return fact candidates and the tokens used: from `model`, or from the patterns if it is absent or fails.

    The model is not called for a bare keyword query.
    """
    pattern_candidates = extract_facts_with_patterns(text)
    is_keyword_query = all(
        len(sentence.split()) <= _MAX_KEYWORD_QUERY_WORDS and not has_first_person_word(sentence)
        for sentence in statements
    )
    if not model or (is_keyword_query and not pattern_candidates):
        return pattern_candidates, 0
    try:
        candidates, tokens = await asyncio.wait_for(extract_facts_with_model(model, statements), timeout_seconds)
    except (ProviderError, TimeoutError) as error:
        log.warning("Extracting facts by patterns instead: %s", str(error) or "the model timed out.")
        return pattern_candidates, 0
    if candidates is None:
        log.warning("Extracting facts by patterns instead: the reply of %s does not match the schema.", model.name)
        return pattern_candidates, tokens
    return candidates, tokens
