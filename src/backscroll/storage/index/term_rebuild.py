"""Recomputes the terms of stored passages. The caller holds the chat's lock."""

from backscroll.core.models.records import ChatKey, PassageId
from backscroll.core.text.terms import ALL_PASSAGES_TERM, compute_term_weights
from backscroll.storage.db.codecs import encode_sparse
from backscroll.storage.db.database import Transaction


async def recompute_terms(tx: Transaction, chat_key: ChatKey, after_id: int, count: int) -> PassageId | None:
    """Recompute the terms of up to `count` passages after `after_id`; return the last id, or None at the end."""
    sql = "SELECT id, text, weights FROM passages WHERE chat = :chat AND id > :after ORDER BY id LIMIT :count"
    rows = await tx.fetch_rows(sql, chat=chat_key, after=after_id, count=count)
    for row, weights in zip(rows, compute_term_weights(chat_key, [row.text for row in rows]), strict=True):
        if encode_sparse(weights) != row.weights:
            await tx.execute(
                """
                UPDATE passages SET terms = :terms, weights = CAST(:weights AS sparsevec)
                WHERE chat = :chat AND id = :id
                """,
                chat=chat_key,
                id=row.id,
                terms=list(weights),
                weights=weights,
            )
    return rows[-1].id if rows else None


async def rebuild_term_counts(tx: Transaction, chat_key: ChatKey) -> None:
    """Rebuild the chat's document frequencies from its passages."""
    await tx.execute("DELETE FROM term_counts WHERE chat = :chat", chat=chat_key)
    await tx.execute(
        f"""
        INSERT INTO term_counts
        SELECT :chat, term, count(*) FROM passages, unnest(terms || {ALL_PASSAGES_TERM}) AS term
        WHERE chat = :chat GROUP BY term
        """,
        chat=chat_key,
    )
