"""Facts and their triples. Each query is scoped to an owner, and a writer holds that owner's lock."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from datetime import datetime

from backscroll.core.models.facts import NO_USER, Entity, EntityType, Fact, FactOwner, Relation, Triple
from backscroll.core.models.records import ChatKey
from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.db.database import Transaction
from backscroll.storage.notes import index_note, mark_note_quotes_erased, unindex_notes

_USER_LOCK = 0x6D656D
_OWNER_SQL = "person = :person AND chat = :chat AND topic = :topic AND is_conversation = :is_conversation"
_EXPIRED_SQL = "(renewed_at + lifetime <= now()) IS TRUE"
_WRITTEN_COLUMNS = ("text", "is_manual", "confidence", "created_at", "renewed_at", "lifetime", "author")


@dataclass(frozen=True, slots=True)
class MemoryPreferences:
    """A user's memory settings. The field names are column names of `memory_choices`."""

    extracts: bool = True
    """Facts may be extracted automatically from what the user says."""
    shares: bool = False
    """The user's facts may be used in answers that a group reads."""
    forgot_at: datetime | None = None
    """When the user last had a fact deleted. Nothing is extracted from their earlier messages."""


async def lock_owner(tx: Transaction, owner: FactOwner) -> None:
    """Acquire the owner's lock: the chat's writer lock for a group, else the user's lock."""
    await (lock_chat(tx, owner.chat) if owner.is_group else lock_user(tx, owner.person))


async def lock_user(tx: Transaction, user_id: int) -> None:
    """Acquire the user's lock until the transaction ends. It must be taken before any chat's lock."""
    sql = "SELECT pg_advisory_xact_lock(:lock, hashint8(CAST(:person AS bigint)))"
    await tx.execute(sql, lock=_USER_LOCK, person=user_id)


async def list_facts(tx: Transaction, owner: FactOwner) -> list[Fact]:
    """Return the unexpired facts, the latest first. A superseded fact is nested in its successor."""
    rows = await tx.fetch_rows(
        f"""
        SELECT id, text, is_manual, confidence, created_at, renewed_at, lifetime, author, superseded_by, t.*
        FROM facts LEFT JOIN triples t ON t.fact = id WHERE {_OWNER_SQL} AND NOT {_EXPIRED_SQL}
        ORDER BY renewed_at DESC, id DESC, position
        """,
        **asdict(owner),
    )
    by_successor: defaultdict[int | None, dict[int, Fact]] = defaultdict(dict)
    triples = defaultdict(list)
    for row in rows:
        by_successor[row.superseded_by][row.id] = Fact(
            row.id, **{name: getattr(row, name) for name in _WRITTEN_COLUMNS}
        )
        if row.fact:
            source = Entity(row.source, EntityType(row.source_type))
            target = Entity(row.target, EntityType(row.target_type))
            triples[row.id].append(Triple(source, Relation(row.relation), target, row.negated))

    def build_facts(successor_id: int | None) -> list[Fact]:
        """Return the facts that `successor_id` superseded, or the current facts for None."""
        return [
            replace(fact, triples=tuple(triples[fact_id]), superseded=tuple(build_facts(fact_id)))
            for fact_id, fact in by_successor[successor_id].items()
        ]

    return build_facts(None)


async def set_successor(tx: Transaction, owner: FactOwner, facts: Collection[Fact], successor_id: int | None) -> None:
    """Mark `facts` as superseded by `successor_id`, or as current again for None."""
    sql = f"UPDATE facts SET superseded_by = :successor WHERE {_OWNER_SQL} AND id = ANY(:ids)"
    await tx.execute(sql, successor=successor_id, ids=[fact.id for fact in facts], **asdict(owner))


async def add_history_ids(tx: Transaction, ids: Collection[int]) -> list[int]:
    """Return `ids` and the ids of all facts that they superseded. Deleting `ids` alone would restore those."""
    sql = """
        WITH RECURSIVE history (id) AS (
            SELECT unnest(CAST(:ids AS bigint[]))
            UNION SELECT facts.id FROM facts JOIN history ON superseded_by = history.id
        )
        SELECT id FROM history
    """
    return await tx.fetch_column(sql, ids=list(ids)) if ids else []


async def save_fact(tx: Transaction, owner: FactOwner, fact: Fact) -> Fact:
    """Insert `fact` if its id is 0, else replace the owner's fact with that id; return it with its id.

    A group's fact is also indexed as a note.
    """
    values = asdict(owner) | {name: getattr(fact, name) for name in _WRITTEN_COLUMNS}
    if fact.id:
        changes = ", ".join(f"{name} = :{name}" for name in values)
        await tx.execute(f"UPDATE facts SET {changes} WHERE id = :id AND {_OWNER_SQL}", id=fact.id, **values)
        await tx.execute("DELETE FROM triples WHERE fact = :id", id=fact.id)
    else:
        sql = f"INSERT INTO facts ({', '.join(values)}) VALUES (:{', :'.join(values)}) RETURNING id"
        fact = replace(fact, id=await tx.fetch_value(sql, **values))
    await tx.copy_records(
        "triples",
        ["fact", "position", "source", "source_type", "relation", "target", "target_type", "negated"],
        (
            (
                fact.id,
                position,
                triple.source.name,
                triple.source.type,
                triple.relation,
                triple.target.name,
                triple.target.type,
                triple.negated,
            )
            for position, triple in enumerate(fact.triples)
        ),
    )
    if owner.is_group:
        await index_note(tx, owner.chat, fact)
    return fact


async def delete_facts(tx: Transaction, owner: FactOwner, fact_ids: Collection[int] | None = None) -> int:
    """Delete the owner's facts with `fact_ids`, or all if None; return how many were deleted.

    Also clears the stored answers that may have repeated them.
    """
    sql = f"""
        DELETE FROM facts WHERE {_OWNER_SQL} AND (:delete_all OR id = ANY(:ids))
        RETURNING id, {_EXPIRED_SQL} AS expired
    """
    deleted_rows = await tx.fetch_rows(sql, delete_all=fact_ids is None, ids=list(fact_ids or ()), **asdict(owner))
    if deleted_rows and owner.is_group:
        await mark_note_quotes_erased(tx, owner.chat, [row.id for row in deleted_rows if not row.expired])
        await unindex_notes(tx, owner.chat, [row.id for row in deleted_rows])
    elif deleted_rows:
        sql = "UPDATE exchanges SET said = NULL WHERE said IS NOT NULL AND asker = :person"
        await tx.execute(sql, person=owner.person)
    return len(deleted_rows)


async def renew_facts(tx: Transaction, owner: FactOwner) -> None:
    """Restart the lifetime of each of the owner's unexpired facts."""
    await tx.execute(f"UPDATE facts SET renewed_at = now() WHERE {_OWNER_SQL} AND NOT {_EXPIRED_SQL}", **asdict(owner))


async def find_expired_facts(tx: Transaction) -> dict[FactOwner, list[int]]:
    """Return the ids of all expired facts, by owner."""
    sql = f"""
        SELECT person, chat, topic, is_conversation, array_agg(id) AS ids FROM facts
        WHERE {_EXPIRED_SQL} GROUP BY 1, 2, 3, 4
    """
    return {
        FactOwner(row.person, row.chat, row.topic, row.is_conversation): row.ids for row in await tx.fetch_rows(sql)
    }


async def count_facts_by_owner(tx: Transaction) -> dict[FactOwner, int]:
    """Return the number of unexpired facts of each user and group, excluding conversation facts."""
    sql = f"""
        SELECT person, chat, count(*) AS fact_count FROM facts
        WHERE NOT is_conversation AND superseded_by IS NULL AND NOT {_EXPIRED_SQL} GROUP BY 1, 2 ORDER BY 1, 2
    """
    return {FactOwner(row.person, row.chat): row.fact_count for row in await tx.fetch_rows(sql)}


async def find_notes_by_author(tx: Transaction, author_id: int) -> dict[ChatKey, list[int]]:
    """Return the ids of the group notes that `author_id` wrote, by chat."""
    sql = "SELECT chat, array_agg(id) AS ids FROM facts WHERE person = :no_user AND author = :author GROUP BY chat"
    return {row.chat: row.ids for row in await tx.fetch_rows(sql, no_user=NO_USER, author=author_id)}


async def copy_notes(tx: Transaction, source: ChatKey, target: ChatKey) -> None:
    """Copy the notes of chat `source` to `target`. The caller holds both locks, and then erases `source`."""
    for note in reversed(await list_facts(tx, FactOwner.for_group(source))):
        await save_fact(tx, FactOwner.for_group(target), replace(note, id=0))


async def get_memory_preferences(tx: Transaction, user_id: int) -> MemoryPreferences:
    """Return the user's memory preferences, or the defaults."""
    sql = "SELECT extracts, shares, forgot_at FROM memory_choices WHERE person = :person"
    return await tx.fetch_object(MemoryPreferences, sql, person=user_id) or MemoryPreferences()


async def update_memory_preferences(tx: Transaction, user_id: int, **changes: object) -> None:
    """Upsert the user's memory preferences, setting the columns named in `changes`."""
    assert set(changes) <= set(MemoryPreferences.__slots__)
    await tx.execute(
        f"""
        INSERT INTO memory_choices (person, {", ".join(changes)}) VALUES (:person, :{", :".join(changes)})
        ON CONFLICT (person) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in changes)}
        """,
        person=user_id,
        **changes,
    )


async def get_database_time(tx: Transaction) -> datetime:
    """Return the time by the database's clock, which timestamps the inbox and may differ from this machine's."""
    timestamp: datetime = await tx.fetch_value("SELECT clock_timestamp()")
    return timestamp
