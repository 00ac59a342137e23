"""`backscroll memory`."""

import shlex
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.output import print_json, print_text, prompt_confirmation
from backscroll.cli.wiring import open_database
from backscroll.core.errors import BackscrollError
from backscroll.core.models.facts import Fact, FactOwner
from backscroll.core.models.records import OPERATOR
from backscroll.core.models.senders import ANONYMOUS_NAMES
from backscroll.core.settings import load_settings
from backscroll.maintenance.privacy.user_erasure import erase_user
from backscroll.maintenance.privacy.user_export import serialize_fact
from backscroll.maintenance.privacy.user_names import count_name_only_messages, find_user_names
from backscroll.memory.graph import EntityGraph, FactEdge
from backscroll.memory.relevance import find_facts_to_forget
from backscroll.memory.service import MemoryStore
from backscroll.storage.chats.chats import list_chats
from backscroll.storage.facts import count_facts_by_owner


async def print_fact_owners() -> None:
    """Print each group and user that has facts, with their count."""
    async with open_database(load_settings()) as database, database.transaction() as tx:
        counts = await count_facts_by_owner(tx)
        chat_labels = {chat.key: f"--chat {chat.telegram_id}  {chat.title}" for chat in await list_chats(tx, OPERATOR)}
    for owner, count in counts.items():
        print_text(f"{count:>5}  {chat_labels.get(owner.chat) if owner.is_group else f'--person {owner.person}'}")
    if not counts:
        print_text("Nothing is remembered. `backscroll memory add TEXT` gives a group a note.")


async def print_facts(chat_name: str | None, user_id: int | None, *, as_json: bool) -> None:
    """Print the facts of the user, or else the notes of the named chat."""
    async with _open_memory(chat_name, user_id) as (memory, owner):
        facts = await memory.list_facts(owner)
    if as_json:
        print_json([serialize_fact(fact) for fact in facts])
    else:
        print_text("\n".join(map(_format_fact, facts)) or "Nothing is remembered.")


async def add_fact(text: str, chat_name: str | None, user_id: int | None, *, permanent: bool = False) -> None:
    """Store `text` as a fact of the user or a note of the named chat, and print what it replaced."""
    async with _open_memory(chat_name, user_id) as (memory, owner):
        result = await memory.add_fact(owner, text, permanent=permanent)
    fact = result.fact
    options = shlex.join(["--person", str(user_id)] if user_id else ["--chat", chat_name] if chat_name else [])

    def print_hint(purpose: str, arguments: str) -> None:
        """Print the `backscroll memory` command for `purpose`, with this owner's options."""
        print_text(f"  To {purpose}: backscroll memory {arguments} {options}".rstrip())

    print_text(f"{'Added' if result.is_new else 'Renewed'}: {_format_fact(fact).lstrip()}")
    if fact.lifetime:
        print_hint("remove the expiry", f"keep {fact.id}")
    if fact.superseded:
        print_hint("undo", f"undo {fact.id}")
    for other in result.similar:
        print_text(f"Similar, and also kept: {other.text}")
        print_hint("replace it", f"replace {other.id} {fact.id}")


async def replace_fact(old_id: int, new_id: int, chat_name: str | None, user_id: int | None) -> None:
    """Delete the fact `old_id` in favour of `new_id`, and print the deleted text."""
    async with _open_memory(chat_name, user_id) as (memory, owner):
        old = await memory.replace_fact(owner, old_id, new_id)
    if not old:
        raise BackscrollError(f"{old_id} and {new_id} are not the ids of two facts: see `backscroll memory list`.")
    print_text(f"Replaced: {old.text}")


async def restore_superseded(fact_id: int, user_id: int, *, keep_both: bool) -> None:
    """Restore and print the facts that `fact_id` superseded. It is deleted unless `keep_both`."""
    async with _open_memory(None, user_id) as (memory, owner):
        restored = await memory.restore_superseded(owner, fact_id, keep_both=keep_both)
    if not restored:
        raise BackscrollError(f"No fact with id {fact_id} has superseded another: see `backscroll memory list`.")
    print_text("\n".join(f"Restored: {fact.text}" for fact in restored))


async def remove_expiry(fact_id: int, chat_name: str | None, user_id: int | None) -> None:
    """Make the fact `fact_id` permanent, and print its text."""
    async with _open_memory(chat_name, user_id) as (memory, owner):
        fact = await memory.remove_expiry(owner, fact_id)
    if not fact:
        raise BackscrollError(f"No fact has id {fact_id}: see `backscroll memory list`.")
    print_text(f"No expiry: {fact.text}")


async def forget_fact(query: str, chat_name: str | None, user_id: int | None) -> None:
    """Delete the fact that `query` matches by id or text; raise BackscrollError unless exactly one does."""
    async with _open_memory(chat_name, user_id) as (memory, owner):
        facts = await memory.list_facts(owner)
        if query.isdecimal():
            matches = [version for fact in facts for version in (fact, *fact.history) if str(version.id) == query]
        else:
            matches = find_facts_to_forget(facts, query)
        if not matches:
            raise BackscrollError("No such fact is remembered: see `backscroll memory list`.")
        if len(matches) > 1:
            raise BackscrollError(
                f"Several facts match: give one of the ids {', '.join(str(match.id) for match in matches)}."
            )
        await memory.delete_facts(owner, [matches[0].id])
    print_text(f"Forgotten: {matches[0].text}")


async def print_graph(
    entity: str | None,
    hops: int,
    target_entity: str | None,
    chat_name: str | None,
    user_id: int | None,
    *,
    as_json: bool,
) -> None:
    """Print all triples, those within `hops` of `entity`, or the shortest path from it to `target_entity`."""
    if target_entity and not entity:
        raise BackscrollError("--to needs an entity to start from.")
    async with _open_memory(chat_name, user_id) as (memory, owner):
        graph = EntityGraph(await memory.list_facts(owner))
    edges: Sequence[FactEdge] = graph.edges
    if entity:
        edges = (
            graph.find_shortest_path(entity, target_entity) or []
            if target_entity
            else graph.find_edges_near(entity, hops)
        )
    if as_json:
        print_json([asdict(edge.triple) | {"fact": edge.fact.id} for edge in edges])
    else:
        print_text(
            "\n".join(map(_format_edge, edges))
            or ("There is no such path." if target_entity else "There are no such triples.")
        )


async def run_erase_user(user_id: int, names: Sequence[str], *, confirmed: bool) -> None:
    """Erase the user's data in all chats, and messages identified only by `names`; ask first unless `confirmed`."""
    if any(name.strip() in ANONYMOUS_NAMES for name in names):
        raise BackscrollError("--name needs the name of one person.")
    names_clause = f", and whatever bears only the name {' or '.join(map(repr, names))}" * bool(names)
    question = (
        f"Erase the facts, messages, notes and questions of {user_id}{names_clause}, "
        "in every chat? This cannot be undone."
    )
    if not confirmed and not prompt_confirmation(question):
        raise BackscrollError("Nothing was erased. Answer yes, or pass --yes, to go on.")
    async with open_database(load_settings()) as database:
        async with database.transaction() as tx:
            names_by_chat = await find_user_names(tx, user_id, "", ())
        await erase_user(database, names_by_chat, confirmed_names=names)
        async with database.transaction() as tx:
            name_only_count = await count_name_only_messages(tx, names_by_chat, names_by_chat.names)
    print_text(f"Erased {user_id}. Chats that knew them: {len(names_by_chat.names)}.")
    if name_only_count:
        known_names = ", ".join(
            map(repr, sorted({name for chat_names in names_by_chat.names.values() for name in chat_names}))
        )
        print_text(
            f"Left, as they bear no id and only a name of theirs ({known_names}): {name_only_count:,}. "
            "--name erases those."
        )


@asynccontextmanager
async def _open_memory(chat_name: str | None, user_id: int | None) -> AsyncIterator[tuple[MemoryStore, FactOwner]]:
    """Yield the fact store and the owner that --chat or --person selects."""
    if chat_name and user_id:
        raise BackscrollError("Give --chat or --person, not both: a person has one memory across all chats.")
    settings = load_settings()
    async with open_database(settings) as database:
        owner = (
            FactOwner.for_user(user_id)
            if user_id
            else FactOwner.for_group((await resolve_chat(database, chat_name)).key)
        )
        yield MemoryStore(database, settings), owner


def _format_fact(fact: Fact) -> str:
    """Return one line with the fact's id, text, origin, confidence and dates."""
    source = "manual" if fact.is_manual else "automatic"
    expiry_suffix = f", until {fact.expires_at:%Y-%m-%d %H:%M}" if fact.expires_at else ""
    line = f"{fact.id:>5}  {fact.text}  ({source}, {fact.confidence:.2f}, {fact.renewed_at:%Y-%m-%d}{expiry_suffix})"
    return "\n".join([line, *(f"       Instead of: {old.text}" for old in fact.superseded)])


def _format_edge(edge: FactEdge) -> str:
    """Return the edge as "source --relation--> target"."""
    source, target = (f"{entity.name} ({entity.type})" for entity in (edge.triple.source, edge.triple.target))
    return f"{source} --{'not ' * edge.triple.negated}{edge.triple.relation}--> {target}"
