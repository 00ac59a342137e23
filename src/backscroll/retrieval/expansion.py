"""Expands retrieved passages along their threads.

An answer rarely repeats the question's words, so it is reached through a similar question.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from backscroll.core.models.records import PassageId
from backscroll.retrieval.candidates import REGULAR_MEMBER_MESSAGES, CandidateSet, sort_by_hybrid_score
from backscroll.retrieval.context import RetrievalContext
from backscroll.storage.search.queries import ChatIndexReader, PassageEdge, StoredPassage

_MAX_REPLY_SEEDS = 80
"""The number of top matches whose replies are loaded."""
_MAX_NEIGHBOR_SEEDS = 30
_NEIGHBOR_RADIUS = 2
_LINK_TRAVERSAL_THRESHOLD = 0.3
"""The probability that a link must exceed to be traversed."""


async def expand_threads(context: RetrievalContext, reader: ChatIndexReader, matches: CandidateSet) -> CandidateSet:
    """Return `matches` plus their replies, ancestors and neighbors in time, with links and senders' message counts."""
    if not matches.passages:
        return matches
    top_ids = [passage.id for passage in sort_by_hybrid_score(matches)]
    reply_edges = await reader.get_reply_edges(top_ids[:_MAX_REPLY_SEEDS])
    reply_edges += await reader.get_reply_edges({edge.child for edge in _select_traversable(reply_edges)})
    neighbor_ids = await reader.get_adjacent_passage_ids(top_ids[:_MAX_NEIGHBOR_SEEDS], _NEIGHBOR_RADIUS)
    passage_ids = {*matches.passages, *(edge.child for edge in reply_edges), *neighbor_ids}

    parent_edges = await reader.get_parent_edges(passage_ids)
    parent_ids = {edge.parent for edge in _select_traversable(parent_edges)}
    parent_edges += await reader.get_parent_edges(parent_ids - passage_ids)
    passage_ids |= {edge.parent for edge in _select_traversable(parent_edges)}

    passages = matches.passages | await context.load_passages(reader, passage_ids - matches.passages.keys())
    sender_ids = {passage.sender_id for passage in passages.values() if passage.sender_id is not None}
    return replace(
        matches,
        passages=passages,
        edges=frozenset(edge for edge in reply_edges + parent_edges if _is_usable_edge(edge, passages)),
        message_counts=frozendict(await reader.count_messages_by_sender(sender_ids, REGULAR_MEMBER_MESSAGES)),
    )


def _select_traversable(edges: Sequence[PassageEdge]) -> list[PassageEdge]:
    """Return the `edges` whose probability exceeds `_LINK_TRAVERSAL_THRESHOLD`."""
    return [edge for edge in edges if edge.probability > _LINK_TRAVERSAL_THRESHOLD]


def _is_usable_edge(edge: PassageEdge, passages: Mapping[PassageId, StoredPassage]) -> bool:
    """Return whether both ends of `edge` are in `passages`, and its parent is evidence or the reply is explicit.

    A message after a question to the bot rarely answers it unless it was sent as a reply.
    """
    parent = passages.get(edge.parent)
    return parent is not None and edge.child in passages and (parent.is_evidence or edge.probability == 1)
