"""The senders of each chat, indexed for lookup by name."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from backscroll.core.models.records import Audience, ChatKey, Message
from backscroll.core.text.names import build_name_keys
from backscroll.storage.db.database import Transaction


@dataclass(frozen=True, slots=True)
class Person:
    """A sender's id, display name and username in one chat."""

    id: int
    name: str
    handle: str | None


async def record_senders(tx: Transaction, chat_key: ChatKey, messages: Iterable[Message]) -> None:
    """Upsert the sender of each of `messages` into `people`, using the name on their last message."""
    latest = {message.sender_id: message for message in messages if message.sender_id is not None}
    for live in (False, True):
        people = [
            Person(sender_id, m.sender_name, m.sender_handle) for sender_id, m in latest.items() if m.live == live
        ]
        await upsert_people(tx, chat_key, people, name_is_own=live)


async def upsert_people(tx: Transaction, chat_key: ChatKey, people: Collection[Person], *, name_is_own: bool) -> None:
    """Insert or update `people`. A name from an exporter's contacts never replaces a profile name."""
    if not people:
        return
    await tx.execute(
        """
        INSERT INTO people AS old (chat, id, name, handle, name_is_own, name_keys)
        SELECT :chat, id, name, handle, :own, string_to_array(keys, ' ')
        FROM unnest(CAST(:ids AS bigint[]), CAST(:names AS text[]), CAST(:handles AS text[]), CAST(:keys AS text[]))
            AS new(id, name, handle, keys)
        ON CONFLICT (chat, id) DO UPDATE
        SET name = excluded.name, handle = excluded.handle, name_is_own = :own, name_keys = excluded.name_keys
        WHERE (:own OR NOT old.name_is_own) AND (old.name, old.handle, old.name_is_own, old.name_keys)
            IS DISTINCT FROM (excluded.name, excluded.handle, :own, excluded.name_keys)
        """,
        chat=chat_key,
        own=name_is_own,
        ids=[person.id for person in people],
        names=[person.name for person in people],
        handles=[person.handle for person in people],
        keys=[" ".join(build_name_keys(person.name, person.handle)) for person in people],
    )


async def find_people_by_name(
    tx: Transaction, audience: Audience, chat_key: ChatKey, name_keys: Collection[str]
) -> list[Person]:
    """Return the people who match any of `name_keys`. Contact names match only if `audience` may see them."""
    if not audience.can_read(chat_key):
        return []
    sql = """
        SELECT id, name, handle FROM people
        WHERE chat = :chat AND name_keys && CAST(:keys AS text[]) AND (:any_name OR name_is_own OR id < 0)
    """
    return await tx.fetch_objects(
        Person, sql, chat=chat_key, keys=list(name_keys), any_name=audience.can_see_contact_names
    )
