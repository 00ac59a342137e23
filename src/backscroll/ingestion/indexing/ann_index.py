"""Keeps the chats' vector indexes up to date."""

from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.db.database import Database
from backscroll.storage.index.ann_blocks import MIN_PASSAGE_ID, add_block, list_chats_needing_blocks


async def update_vector_indexes(database: Database) -> None:
    """Build every missing vector index block.

    Each block is one transaction, so the chat's lock is held briefly and an interruption loses nothing.
    """
    async with database.transaction() as tx:
        outdated = await list_chats_needing_blocks(tx)
    for chat_key, model_id in outdated:
        start: int | None = MIN_PASSAGE_ID
        while start is not None:
            async with database.transaction() as tx:
                await lock_chat(tx, chat_key)
                start = await add_block(tx, chat_key, model_id, start)
