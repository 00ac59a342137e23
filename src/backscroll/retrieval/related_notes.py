"""Finds the group notes that the entity graph relates to a question, which text search may miss."""

import asyncio
import logging

from backscroll.core.masking.masks import mask_credentials
from backscroll.core.models.answers import QuestionFilters, Source
from backscroll.core.models.facts import FactOwner
from backscroll.core.models.records import NO_TOPIC, Origin
from backscroll.memory.graph import EntityGraph
from backscroll.retrieval.context import RetrievalContext
from backscroll.retrieval.query import expand_anaphora
from backscroll.storage.facts import list_facts

log = logging.getLogger(__name__)

_MAX_RELATED_NOTES = 4
_GRAPH_TIMEOUT_SECONDS = 1


async def find_related_notes(context: RetrievalContext) -> list[Source]:
    """Return the group notes about the entities in the question and their graph neighbors.

    Return none if the question has strict filters. Errors and timeouts are logged, not raised.
    """
    if context.question.filters != QuestionFilters():
        return []
    query_text, related = expand_anaphora(context.question), []
    try:
        async with asyncio.timeout(_GRAPH_TIMEOUT_SECONDS), context.database.transaction() as tx:
            for chat in context.readable_chats:
                graph = EntityGraph(await list_facts(tx, FactOwner.for_group(chat.key)))
                for note in graph.find_related_facts(query_text):
                    text = mask_credentials(note.text)
                    related.append(Source(chat, (), NO_TOPIC, None, "", note.renewed_at, text, origin=Origin.NOTE))
    except Exception as error:
        log.warning("Skipping related notes: %s", type(error).__name__)
    return related[:_MAX_RELATED_NOTES]
