"""Endpoints for facts and their graph: a user's under /api/me, a group's under /api/chats."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from pydantic import BaseModel, Field

from backscroll.core.masking.masks import mask_credentials
from backscroll.core.models.facts import Entity, EntityType, Fact, Relation
from backscroll.memory.conflicts import get_entity_key
from backscroll.memory.graph import MAX_HOPS, EntityGraph, FactEdge
from backscroll.memory.service import MemoryStore
from backscroll.web.context import build_not_found_error
from backscroll.web.request import ApiRequest, is_admin
from backscroll.web.schemas import Given, IdField, NameField, TextField


class Stating(Given):
    text: TextField = Field(description="Stored as it is. End it with `for 30d` to have it expire.")
    permanent: bool = Field(False, description="No expiry: a closing `for 30d` is stored as text.")


class Picking(Given):
    fact: IdField


class Rewording(Stating, Picking):
    pass


class ReplaceRequest(Picking):
    old: IdField = Field(description="The fact to delete.")


class UndoRequest(Picking):
    keep_both: bool = Field(False, description="Don't delete the newer fact.")


class Exploring(Given):
    around: NameField | None = Field(None, description="Only the neighbourhood of this entity.")
    hops: int = Field(1, ge=1, le=MAX_HOPS)


class Connecting(Given):
    start: NameField
    end: NameField


class FactEntry(BaseModel):
    id: int
    text: str
    is_manual: bool
    date: datetime
    expires: datetime | None
    superseded: list[str] = Field(description="The texts that an undo restores. Notes have none.")


class AddedFact(FactEntry):
    similar: list[FactEntry] = Field(description="Facts that it resembles or contradicts. They are unchanged.")


class Facts(BaseModel):
    facts: list[FactEntry]


class Node(BaseModel):
    id: str
    name: str
    type: EntityType


class Arrow(BaseModel):
    source: str
    relation: Relation
    target: str
    negated: bool
    fact: str


class Drawing(BaseModel):
    nodes: list[Node]
    edges: list[Arrow]


async def list_facts(request: ApiRequest, _: Given) -> Facts:
    """The facts, the latest first."""
    return Facts(facts=[_to_fact_entry(fact) for fact in await _list_visible_facts(request)])


async def add_fact(request: ApiRequest, parameters: Stating) -> AddedFact:
    """Remember a fact, and list similar ones. A note never changes another; a person's fact may supersede one."""
    result = await _create_memory(request).add_fact(
        request.fact_owner, parameters.text, author_id=request.caller.user_id, permanent=parameters.permanent
    )
    return AddedFact(**dict(_to_fact_entry(result.fact)), similar=[_to_fact_entry(fact) for fact in result.similar])


async def replace_fact(request: ApiRequest, parameters: ReplaceRequest) -> Facts:
    """Delete another fact in favour of this one, and list those that remain."""
    if not await _create_memory(request).replace_fact(request.fact_owner, parameters.old, parameters.fact):
        raise build_not_found_error("fact")
    return await list_facts(request, parameters)


async def restore_superseded(request: ApiRequest, parameters: UndoRequest) -> Facts:
    """Delete a fact, restore those that it superseded, and list the facts."""
    if not await _create_memory(request).restore_superseded(
        request.fact_owner, parameters.fact, keep_both=parameters.keep_both
    ):
        raise build_not_found_error("fact")
    return await list_facts(request, parameters)


async def remove_expiry(request: ApiRequest, parameters: Picking) -> FactEntry:
    """Make a fact permanent."""
    if fact := await _create_memory(request).remove_expiry(request.fact_owner, parameters.fact):
        return _to_fact_entry(fact)
    raise build_not_found_error("fact")


async def reword_fact(request: ApiRequest, parameters: Rewording) -> FactEntry:
    """Change a fact's words."""
    fact = await _create_memory(request).update_fact(
        request.fact_owner,
        parameters.fact,
        parameters.text,
        author_id=request.caller.user_id,
        permanent=parameters.permanent,
    )
    if fact:
        return _to_fact_entry(fact)
    raise build_not_found_error("fact")


async def delete_fact(request: ApiRequest, parameters: Picking) -> Facts:
    """Forget a fact, and list those that remain."""
    if not await _create_memory(request).delete_facts(request.fact_owner, [parameters.fact]):
        raise build_not_found_error("fact")
    return await list_facts(request, parameters)


async def read_graph(request: ApiRequest, parameters: Exploring) -> Drawing:
    """The entities that the facts name, and their relations."""
    graph = EntityGraph(await _list_visible_facts(request))
    return _to_graph_response(
        graph.find_edges_near(parameters.around, parameters.hops) if parameters.around else graph.edges
    )


async def find_path(request: ApiRequest, parameters: Connecting) -> Drawing:
    """The shortest path between two entities. Empty if there is none."""
    graph = EntityGraph(await _list_visible_facts(request))
    return _to_graph_response(graph.find_shortest_path(parameters.start, parameters.end) or [])


async def _list_visible_facts(request: ApiRequest) -> list[Fact]:
    """Return the owner's facts. Credentials in notes are masked unless the caller is an admin, who edits them."""
    facts = await _create_memory(request).list_facts(request.fact_owner)
    masked = [_mask_fact(fact) for fact in facts]
    if (
        masked == facts
        or not request.fact_owner.is_group
        or await is_admin(request.context, request.caller, request.group)
    ):
        return facts
    return masked


def _mask_fact(fact: Fact) -> Fact:
    """Return `fact` with credentials masked. It then has no triples, since an entity may be the bare credential."""
    text = mask_credentials(fact.text)
    return fact if text == fact.text else replace(fact, text=text, triples=())


def _create_memory(request: ApiRequest) -> MemoryStore:
    """Return the fact store for the request's database and settings."""
    return MemoryStore(request.context.database, request.context.settings)


def _to_fact_entry(fact: Fact) -> FactEntry:
    """Convert `fact` to its API model."""
    return FactEntry(
        id=fact.id,
        text=fact.text,
        is_manual=fact.is_manual,
        date=fact.renewed_at,
        expires=fact.expires_at,
        superseded=[old.text for old in fact.superseded],
    )


def _to_graph_response(edges: Iterable[FactEdge]) -> Drawing:
    """Convert `edges` to the API's nodes and edges, preferring a specific entity type to THING."""
    nodes: dict[str, Node] = {}

    def register_node(entity: Entity) -> str:
        node_key = " ".join(get_entity_key(entity))
        if node_key not in nodes or nodes[node_key].type == EntityType.THING:
            nodes[node_key] = Node(id=node_key, name=entity.name, type=entity.type)
        return node_key

    api_edges = [
        Arrow(
            source=register_node(edge.triple.source),
            relation=edge.triple.relation,
            target=register_node(edge.triple.target),
            negated=edge.triple.negated,
            fact=edge.fact.text,
        )
        for edge in edges
    ]
    return Drawing(nodes=list(nodes.values()), edges=api_edges)
