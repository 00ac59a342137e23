"""The entity graph of one owner's facts. It contains only those facts, so no path reaches another owner's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from backscroll.core.errors import BackscrollError
from backscroll.core.models.facts import GROUP_ENTITY, SELF_ENTITY, Entity, EntityType, Fact, Triple
from backscroll.memory.conflicts import get_entity_key, normalize_tokens

MAX_HOPS = 4
_QUERY_HOPS = 2
_OWNER_KEYS = (get_entity_key(SELF_ENTITY), get_entity_key(GROUP_ENTITY))

_EntityKey = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class FactEdge:
    """A triple and the fact that it comes from."""

    triple: Triple
    fact: Fact


class EntityGraph:
    """An undirected graph of entities and triples. Names match regardless of case and inflection."""

    def __init__(self, facts: Iterable[Fact]) -> None:
        self.edges = [FactEdge(triple, fact) for fact in facts for triple in fact.triples]
        self._entities: dict[_EntityKey, Entity] = {}
        self._adjacency: defaultdict[_EntityKey, list[tuple[FactEdge, _EntityKey]]] = defaultdict(list)
        for edge in self.edges:
            source, target = edge.triple.source, edge.triple.target
            for node, neighbor in ((source, target), (target, source)):
                self._entities.setdefault(get_entity_key(node), node)
                self._adjacency[get_entity_key(node)].append((edge, get_entity_key(neighbor)))

    def find_entities(self, text: str) -> list[Entity]:
        """Return the entities that `text` names, except "I" and "we". "PostgreSQL" also matches "PostgreSQL 16"."""
        normalized = f" {' '.join(normalize_tokens(text))} "

        def is_named(key: _EntityKey) -> bool:
            unversioned = key[:-1] if len(key) > 1 and key[-1][0].isdigit() else key
            return key not in _OWNER_KEYS and f" {' '.join(unversioned)} " in normalized

        return [entity for key, entity in self._entities.items() if is_named(key)]

    def find_edges_near(self, name: str, hops: int = 1) -> list[FactEdge]:
        """Return the edges within `hops` of the entity `name`, nearest first. Raise BackscrollError for bad `hops`."""
        if not 1 <= hops <= MAX_HOPS:
            raise BackscrollError(f"The number of hops must be from 1 to {MAX_HOPS}, got {hops}.")
        return list(dict.fromkeys(edge for _, edge, _ in self._traverse_graph(self._resolve_name(name), hops)))

    def find_shortest_path(self, start: str, end: str) -> list[FactEdge] | None:
        """Return the edges of a shortest path between the entities named `start` and `end`, or None."""
        start_keys, end_keys = self._resolve_name(start), self._resolve_name(end)
        paths: dict[_EntityKey, list[FactEdge]] = {key: [] for key in start_keys}
        for node, edge, neighbor in self._traverse_graph(start_keys, len(self.edges)):
            paths.setdefault(neighbor, [*paths[node], edge])
        return min((paths[key] for key in end_keys if key in paths), key=len, default=None)

    def find_related_facts(self, text: str) -> list[Fact]:
        """Return the facts of the entities that `text` names, then those of their neighbors.

        Paths through "I", "we" or a time are not followed, because those hubs connect unrelated entities.
        """
        start_keys = [get_entity_key(entity) for entity in self.find_entities(text)]
        hubs = [*_OWNER_KEYS, *(key for key, entity in self._entities.items() if entity.type == EntityType.TIME)]
        return list(dict.fromkeys(edge.fact for _, edge, _ in self._traverse_graph(start_keys, _QUERY_HOPS, hubs)))

    def _resolve_name(self, name: str) -> list[_EntityKey]:
        """Return the key of the entity called exactly `name`, else the keys of the entities that `name` mentions."""
        exact = get_entity_key(Entity(name))
        return [exact] if exact in self._entities else [get_entity_key(entity) for entity in self.find_entities(name)]

    def _traverse_graph(
        self, start_keys: Sequence[_EntityKey], hops: int, blocked_keys: Sequence[_EntityKey] = ()
    ) -> Iterator[tuple[_EntityKey, FactEdge, _EntityKey]]:
        """Yield (node, edge, neighbor) breadth-first for `hops` levels, without expanding `blocked_keys`."""
        seen, frontier = {*start_keys, *blocked_keys}, list(start_keys)
        for _ in range(hops):
            next_frontier = []
            for node in frontier:
                for edge, neighbor in self._adjacency[node]:
                    yield node, edge, neighbor
                    if neighbor not in seen:
                        seen.add(neighbor)
                        next_frontier.append(neighbor)
            frontier = next_frontier
