"""Writes facts. A manual fact is never rewritten or evicted, and a superseded fact can be restored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from backscroll.core.models.facts import Fact, FactCandidate, FactOwner
from backscroll.memory.conflicts import is_contradiction, is_duplicate_fact, updates_speaker_attributes
from backscroll.memory.extraction.explicit import parse_clause_triples
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.facts import (
    add_history_ids,
    delete_facts,
    find_expired_facts,
    list_facts,
    lock_owner,
    save_fact,
    set_successor,
)

MAX_SIMILAR_FACTS = 3
MAX_UNDO_DEPTH = 10


@dataclass(frozen=True, slots=True)
class UpsertResult:
    """A stored fact, its owner, whether it is new, and the similar facts that were kept."""

    fact: Fact
    owner: FactOwner
    is_new: bool = True
    similar: tuple[Fact, ...] = ()
    """Unchanged facts that the new one resembles or contradicts. The caller offers to replace them."""


async def upsert_fact(
    tx: Transaction,
    owner: FactOwner,
    candidate: FactCandidate,
    stated_at: datetime,
    max_facts: int,
    author: int | None = None,
) -> UpsertResult | None:
    """Store `candidate` for `owner`: renew a duplicate, replace contradicted facts, evict beyond `max_facts`.

    Return None if only manual facts could be evicted, or if a later fact contradicts an extracted `candidate`.
    """
    await lock_owner(tx, owner)
    stored = await list_facts(tx, owner)
    duplicate = _find_duplicate(candidate, stored)
    related = [fact for fact in stored if fact != duplicate and _is_related(candidate, fact)]
    if not candidate.is_manual and any(fact.renewed_at > stated_at for fact in related):
        return None
    new_fact = _build_fact(candidate, stated_at, author)
    if duplicate:
        renewed = await save_fact(tx, owner, _merge_duplicate(duplicate, new_fact))
        return UpsertResult(renewed, owner, is_new=False, similar=tuple(related[:MAX_SIMILAR_FACTS]))
    contradicted = [fact for fact in related if _may_supersede(owner, candidate, fact)]
    if (evicted := _select_evictions([fact for fact in stored if fact not in contradicted], max_facts)) is None:
        return None
    await delete_facts(tx, owner, await add_history_ids(tx, [fact.id for fact in evicted]))
    saved = await _supersede_facts(tx, owner, contradicted, await save_fact(tx, owner, new_fact))
    similar = [fact for fact in related if fact not in contradicted and fact not in evicted]
    return UpsertResult(saved, owner, similar=tuple(similar[:MAX_SIMILAR_FACTS]))


async def delete_expired_facts(database: Database) -> None:
    """Delete all expired facts, one transaction per owner."""
    async with database.transaction() as tx:
        expired = await find_expired_facts(tx)
    for owner, fact_ids in expired.items():
        async with database.transaction() as tx:
            await lock_owner(tx, owner)
            await delete_facts(tx, owner, await add_history_ids(tx, fact_ids))


def _build_fact(candidate: FactCandidate, stated_at: datetime, author: int | None) -> Fact:
    """Return `candidate` as an unsaved fact, with id 0."""
    return Fact(
        0,
        candidate.text,
        candidate.is_manual,
        candidate.confidence,
        stated_at,
        stated_at,
        candidate.lifetime,
        author,
        candidate.triples,
    )


def _find_duplicate(candidate: FactCandidate, facts: Sequence[Fact]) -> Fact | None:
    """Return the fact that `candidate` renews. Two manual texts are duplicates only if they are identical."""
    identical = (fact for fact in facts if fact.text == candidate.text)
    paraphrased = (
        fact for fact in facts if not (candidate.is_manual and fact.is_manual) and is_duplicate_fact(candidate, fact)
    )
    return next(identical, None) or next(paraphrased, None)


def _is_related(candidate: FactCandidate, fact: Fact) -> bool:
    """Return whether `candidate` paraphrases or contradicts `fact`."""
    return is_contradiction(candidate, fact.text, fact.triples) or (
        candidate.is_manual and is_duplicate_fact(candidate, fact)
    )


def _may_supersede(owner: FactOwner, candidate: FactCandidate, fact: Fact) -> bool:
    """Return whether `candidate` supersedes the related `fact` without a confirmation."""
    if owner.is_conversation:
        return True
    # When a candidate expires, the facts that it superseded are deleted too.
    if owner.is_group or candidate.lifetime:
        return False
    clauses = parse_clause_triples(fact.text)
    if len(clauses) > 1 and not all(is_contradiction(candidate, *clause) for clause in clauses):
        return False
    return not fact.is_manual or updates_speaker_attributes(candidate, fact)


async def _supersede_facts(tx: Transaction, owner: FactOwner, outdated: Sequence[Fact], successor: Fact) -> Fact:
    """Mark `outdated` as superseded, and return `successor` with them. A conversation has no undo history."""
    if not outdated:
        return successor
    await set_successor(tx, owner, outdated, successor.id)
    beyond_limit = outdated
    for _ in range(0 if owner.is_conversation else MAX_UNDO_DEPTH):
        beyond_limit = [older for fact in beyond_limit for older in fact.superseded]
    await delete_facts(tx, owner, await add_history_ids(tx, [fact.id for fact in beyond_limit]))
    return replace(successor, superseded=tuple(outdated))


def _merge_duplicate(old: Fact, new: Fact) -> Fact:
    """Return `old` renewed by its duplicate `new`. A manual text is preserved.

    A manual `new` replaces the lifetime; an extracted one without a lifetime restarts the old one.
    """
    preferred = old if old.is_manual else new
    return replace(
        old,
        text=preferred.text,
        is_manual=preferred.is_manual,
        confidence=max(old.confidence, new.confidence),
        renewed_at=max(old.renewed_at, new.renewed_at),
        lifetime=new.lifetime if new.is_manual else new.lifetime or old.lifetime,
        triples=preferred.triples or old.triples,
    )


def _select_evictions(newest_first: Sequence[Fact], max_facts: int) -> list[Fact] | None:
    """Return the oldest facts to evict, or None if too few are automatic. A fact is evicted with its history."""
    excess = max(0, len(newest_first) + 1 - max_facts)
    extracted = [
        fact for fact in reversed(newest_first) if not any(version.is_manual for version in (fact, *fact.history))
    ]
    return extracted[:excess] if excess <= len(extracted) else None
