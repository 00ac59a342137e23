"""Traversal of the entity graph."""

import pytest

from backscroll.core.errors import BackscrollError
from backscroll.core.models.facts import FactOwner
from backscroll.memory.graph import EntityGraph

FACT_CHAIN = [
    "Ana leads Alpha",
    "Alpha runs on Hermes",
    "Hermes is in Frankfurt",
    "Frankfurt is part of Hesse",
    "Hesse has hills",
]


async def build_graph(memory, owner, facts):
    """Store `facts` for `owner` and return the graph of all that owner's facts."""
    for fact in facts:
        await memory.add_fact(owner, fact)
    return EntityGraph(await memory.list_facts(owner))


def get_fact_texts(edges):
    """Return the text of the fact behind each of `edges`."""
    return [edge.fact.text for edge in edges]


async def test_graph_finds_nearby_edges_shortest_paths_and_entities(memory):
    graph = await build_graph(memory, FactOwner.for_user(1), [*FACT_CHAIN, "we use PostgreSQL 16", "Я живу в Казани"])
    assert [get_fact_texts(graph.find_edges_near("ana", hops)) for hops in (1, 2, 4)] == [
        FACT_CHAIN[:1],
        FACT_CHAIN[:2],
        FACT_CHAIN[:4],
    ]
    with pytest.raises(BackscrollError, match="1 to 4"):
        graph.find_edges_near("Ana", 5)
    assert get_fact_texts(graph.find_shortest_path("Hesse", "Alpha")) == FACT_CHAIN[3:0:-1]
    assert graph.find_shortest_path("Ana", "PostgreSQL") is graph.find_shortest_path("Ana", "Nobody") is None
    entities = {(entity.name, entity.type) for entity in graph.find_entities("Is postgresql in FRANKFURT? А Казань?")}
    assert entities == {("PostgreSQL 16", "tool"), ("Frankfurt", "thing"), ("Казани", "place")}

    graph_with_shortcut = await build_graph(memory, FactOwner.for_user(1), ["Ana lives in Hesse"])
    assert get_fact_texts(graph_with_shortcut.find_shortest_path("Hesse", "Alpha")) == [
        "Ana lives in Hesse",
        "Ana leads Alpha",
    ]


async def test_no_path_crosses_from_one_owner_to_another(memory):
    for other in (FactOwner.for_user(2), FactOwner.for_group(1), FactOwner.for_conversation(1, None, 0)):
        await build_graph(memory, other, FACT_CHAIN[1:3])
    graph = await build_graph(memory, FactOwner.for_user(1), [FACT_CHAIN[0], FACT_CHAIN[3]])
    assert graph.find_shortest_path("Ana", "Hesse") is None
    assert get_fact_texts(graph.find_edges_near("Alpha", 4)) == FACT_CHAIN[:1]
    assert graph.find_entities("Hermes") == []
