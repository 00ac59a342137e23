"""Writes the search index: passages with their terms, message-to-passage placements and reply links."""

import asyncio
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from backscroll.core.masking.masks import mask_passage
from backscroll.core.models.records import PART_BITS, ChatKey, MessageId, Passage, PassageId, ReplyLink
from backscroll.core.text.terms import ALL_PASSAGES_TERM
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.index.ann_blocks import invalidate_blocks
from backscroll.storage.index.passage_rows import TERM_DTYPE, PassageRow, copy_passages, encode_passages
from backscroll.storage.index.subjects import unassign_subjects

PASSAGE_COLUMNS = ", ".join(field.name for field in fields(Passage))


def to_passage(row: Sequence[Any]) -> Passage:
    """Return the passage in a `row` of `PASSAGE_COLUMNS`."""
    # By position, because a reindex reads every passage: 1.6 µs a row, against 3.7 µs by name.
    passage_id, burst, message_ids, *other_columns = row
    return Passage(passage_id, burst, tuple(message_ids), *other_columns)


async def allocate_passage_ids(tx: Transaction, count: int) -> list[PassageId]:
    """Return `count` new ids, for passages that are not built from a burst."""
    return await tx.fetch_column("SELECT nextval('passage_ids') FROM generate_series(1, :count)", count=count)


async def update_passages(
    tx: Transaction, chat_key: ChatKey, *, remove: Sequence[PassageId] = (), add: Sequence[Passage] = ()
) -> None:
    """Remove and add passages that come from no burst, masking their credentials. The caller holds the chat's lock."""
    writer = IndexWriter(tx, chat_key)
    await writer.remove_passages(remove)
    await writer.add_passages(encode_passages(chat_key, [mask_passage(passage) for passage in add]))
    await writer.flush_term_counts()


class IndexWriter:
    """Changes one chat's index in a transaction, buffering the changes to term counts.

    The caller holds the chat's lock, and ends with `flush_term_counts`, so that each term is updated only once.
    """

    def __init__(self, tx: Transaction, chat_key: ChatKey, new_message_ids: Iterable[MessageId] = ()) -> None:
        """`new_message_ids` have no index rows yet, so lookups skip them."""
        self._tx, self._chat_key, self._new_message_ids = tx, chat_key, set(new_message_ids)
        self._added_terms: list[bytes] = []
        self._removed_terms: list[bytes] = []

    async def replace_passages(
        self,
        message_ids: set[MessageId],
        rows: Sequence[PassageRow],
        placements: Mapping[MessageId, PassageId],
        links: Iterable[ReplyLink],
    ) -> None:
        """Replace the passages, placements and links that start at `message_ids` with the given ones.

        Unchanged passages keep their embeddings.
        """
        tx, chat_key = self._tx, self._chat_key
        stored = await self._delete_placements_and_links(message_ids - self._new_message_ids)
        self._new_message_ids -= message_ids
        changed = []
        for row in rows:
            if stored.get(row.passage.id) == row.passage:
                del stored[row.passage.id]
            else:
                changed.append(row)
        await self.remove_passages(list(stored))
        await self.add_passages(changed)
        await tx.copy_records(
            "placements", ["chat", "message", "passage"], ((chat_key, *pair) for pair in placements.items())
        )
        await tx.copy_records(
            "links",
            ["chat", "burst", "parent", "certainty", "thanks"],
            ((chat_key, link.burst, link.parent, link.probability, link.is_thanks) for link in links),
        )

    async def add_passages(self, rows: Sequence[PassageRow]) -> None:
        """Insert the encoded passages, queue them for embedding, and invalidate the ANN blocks that span them."""
        if not rows:
            return
        await invalidate_blocks(self._tx, self._chat_key, [row.passage.id for row in rows])
        await copy_passages(self._tx, rows)
        await self._tx.copy_records(
            "waiting",
            ["chat", "passage", "sent_at", "digest"],
            ((self._chat_key, row.passage.id, row.passage.sent_at, row.digest) for row in rows),
        )
        self._added_terms += [row.terms for row in rows]

    async def remove_passages(self, passage_ids: Sequence[PassageId]) -> None:
        """Delete the passages with their embeddings, queue entries, subject assignments and ANN blocks."""
        if not passage_ids:
            return
        tx, chat_key = self._tx, self._chat_key
        await invalidate_blocks(tx, chat_key, passage_ids)
        # Order matters: the first DELETE blocks until an in-flight embedding commits, so the second sees its vector.
        await tx.execute(
            "DELETE FROM waiting WHERE chat = :chat AND passage = ANY(:ids)", chat=chat_key, ids=passage_ids
        )
        await tx.execute(
            """
            DELETE FROM vectors
            WHERE chat = :chat AND model = ANY(ARRAY(SELECT key FROM embedding_models)) AND passage = ANY(:ids)
            """,
            chat=chat_key,
            ids=passage_ids,
        )
        await unassign_subjects(tx, chat_key, passage_ids)
        sql = "DELETE FROM passages WHERE chat = :chat AND id = ANY(:ids) RETURNING terms"
        self._removed_terms += [
            np.array(terms, TERM_DTYPE).tobytes()
            for terms in await tx.fetch_column(sql, chat=chat_key, ids=passage_ids)
        ]

    async def flush_term_counts(self) -> None:
        """Write the buffered changes of document frequencies to `term_counts`."""
        changes = _count_document_frequencies(self._added_terms)
        for term, count in _count_document_frequencies(self._removed_terms).items():
            changes[term] = changes.get(term, 0) - count
        self._added_terms, self._removed_terms = [], []
        await _add_term_counts(self._tx, self._chat_key, {term: change for term, change in changes.items() if change})

    async def _delete_placements_and_links(self, message_ids: Collection[MessageId]) -> dict[PassageId, Passage]:
        """Delete the placements and links of `message_ids`, and return the passages that start at them."""
        if not message_ids:
            return {}
        sql = f"""
            WITH unplaced AS (DELETE FROM placements WHERE chat = :chat AND message = ANY(:messages)),
                unlinked AS (DELETE FROM links WHERE chat = :chat AND burst = ANY(:messages))
            SELECT p.* FROM unnest(CAST(:messages AS bigint[])) AS start, LATERAL (
                SELECT {PASSAGE_COLUMNS} FROM passages
                WHERE chat = :chat AND id >= start << {PART_BITS} AND id < start + 1 << {PART_BITS} OFFSET 0
            ) p
        """
        rows = await self._tx.fetch_rows(sql, chat=self._chat_key, messages=sorted(message_ids))
        return {row.id: to_passage(row) for row in rows}


def _count_document_frequencies(term_arrays: Sequence[bytes]) -> dict[int, int]:
    """Return how many of the packed `term_arrays` contain each term, and their total under ALL_PASSAGES_TERM."""
    terms, counts = np.unique(np.frombuffer(b"".join(term_arrays), TERM_DTYPE).astype(np.int32), return_counts=True)
    return {ALL_PASSAGES_TERM: len(term_arrays)} | dict(zip(terms.tolist(), counts.tolist(), strict=True))


async def _add_term_counts(tx: Transaction, chat_key: ChatKey, changes: Mapping[int, int]) -> None:
    """Add `changes` to the chat's document frequencies, and delete those that reach zero."""
    if not changes:
        return
    await tx.execute(
        """
        INSERT INTO term_counts AS old
        SELECT :chat, * FROM unnest(CAST(:terms AS integer[]), CAST(:changes AS integer[]))
        ON CONFLICT (chat, term) DO UPDATE SET passages = old.passages + excluded.passages
        """,
        chat=chat_key,
        terms=list(changes),
        changes=list(changes.values()),
    )
    if decreased_terms := [term for term, change in changes.items() if change < 0]:
        sql = "DELETE FROM term_counts WHERE chat = :chat AND term = ANY(:terms) AND passages = 0"
        await tx.execute(sql, chat=chat_key, terms=decreased_terms)


async def analyze_chat_columns(tx: Transaction) -> None:
    """Update the planner statistics of the `chat` columns.

    Postgres assumes that a chat missing from its statistics is empty, and then scans all of it for every lookup.
    """
    await tx.execute("ANALYZE (SKIP_LOCKED) messages (chat), passages (chat), links (chat), waiting (chat)")


async def analyze_after_bulk_load(database: Database) -> None:
    """Flush the GIN pending list and analyze the tables, so that the first queries need not wait for autovacuum.

    Runs on two connections, to use two cores.
    """

    async def run_statements(*statements: str) -> None:
        async with database.transaction() as tx:
            for statement in statements:
                await tx.execute(statement)

    await asyncio.gather(
        run_statements("SELECT gin_clean_pending_list('passages_by_term')", "ANALYZE passages"),
        run_statements("ANALYZE messages, people, placements, links, term_counts, waiting, vectors"),
    )
