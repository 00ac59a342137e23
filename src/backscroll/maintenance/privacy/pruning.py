"""Erases the stored messages that an export shows to have been deleted."""

from collections.abc import Sequence

from backscroll.core.errors import BackscrollError
from backscroll.core.models.records import NUMBER_BITS, OPERATOR, ChatKey, ChatKind, MessageId, get_numbering
from backscroll.ingestion.exports.chats import ExportedChat
from backscroll.ingestion.exports.importer import preview_batches
from backscroll.maintenance.privacy.erasure import erase_messages
from backscroll.maintenance.privacy.prune_plan import PrunePlan, plan_prune
from backscroll.maintenance.privacy.visibility import BATCH_SIZE
from backscroll.storage.chats.chats import list_topics, lock_chat
from backscroll.storage.chats.imports import add_message_tombstones, list_thread_positions
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.privacy.removal import MessageSelection


async def collect_message_numbers(exported: ExportedChat) -> set[int]:
    """Return the numbers of all records in `exported`.

    Raise BackscrollError unless a missing number reliably means that the message was deleted.
    """
    if exported.is_from_account:
        raise BackscrollError("--prune cannot use an account's export, which may hold only the exporter's messages.")
    if exported.is_html and exported.kind == ChatKind.PERSONAL:
        raise BackscrollError("--prune needs --into for HTML, naming a supergroup or channel.")
    if exported.kind not in (ChatKind.SUPERGROUP, ChatKind.CHANNEL):
        kind = "basic group" if exported.kind == ChatKind.BASIC_GROUP else "personal chat"
        raise BackscrollError(f"--prune cannot use a {kind}'s export: every account sees other messages there.")
    numbers: set[int] = set()
    try:
        async for batch in preview_batches(exported):
            numbers.update(message.id for message in batch.messages if not get_numbering(message.id))
            for number in batch.skipped_numbers:
                if not isinstance(number, int) or number >> NUMBER_BITS > 0:
                    raise BackscrollError("One of the export's records has no valid id.")
                if number > 0:
                    numbers.add(number)
    except BackscrollError as error:
        raise BackscrollError(f"{error} --prune needs a whole export, so nothing was changed.") from None
    return numbers


async def find_deleted_messages(tx: Transaction, chat_key: ChatKey, numbers: set[int]) -> PrunePlan:
    """Return the stored messages that an imported export with the record `numbers` proves deleted."""
    if not numbers:
        return PrunePlan({}, 0)
    stored = await list_thread_positions(tx, chat_key, max(numbers))
    return plan_prune(stored, await list_topics(tx, OPERATOR, chat_key), numbers)


async def erase_deleted_messages(database: Database, chat_key: ChatKey, message_ids: Sequence[MessageId]) -> None:
    """Erase `message_ids` in batches, adding tombstones so that an older export does not restore them."""
    for start in range(0, len(message_ids), BATCH_SIZE):
        async with database.transaction() as tx:
            await lock_chat(tx, chat_key)
            await add_message_tombstones(tx, chat_key, batch := message_ids[start : start + BATCH_SIZE])
            await erase_messages(tx, MessageSelection(chat_key, ids=batch))
