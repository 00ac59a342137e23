"""Fetches and indexes the queued links and files that members posted, newest first."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from backscroll.core.models.documents import Chunk
from backscroll.core.models.records import ChatKey, Origin, Passage
from backscroll.ingestion.documents.attachments import add_passages, remove_passages
from backscroll.ingestion.documents.budget import DocumentBudget, estimate_chunk_tokens
from backscroll.ingestion.documents.fetcher import TransientFetchError, UrlFetcher
from backscroll.ingestion.documents.formats import RawFile
from backscroll.ingestion.documents.parser_process import SandboxedParser
from backscroll.ingestion.documents.sections import UnreadableDocumentError
from backscroll.ingestion.documents.urls import parse_web_url
from backscroll.storage import attachments as storage
from backscroll.storage.attachments import Attachment
from backscroll.storage.chats.chats import lock_chat
from backscroll.storage.db.database import Database
from backscroll.storage.index.passages import allocate_passage_ids

MAX_CHUNKS_PER_ATTACHMENT = 1_000
MAX_ATTACHMENTS_PER_DAY = 500
MAX_PASSAGES_PER_DAY = 10_000
"""Both daily quotas apply separately to new and old posts, so that a backfill never delays a new link."""
MAX_ATTEMPTS = 3
_INITIAL_RETRY_DELAY = timedelta(minutes=10)
_DEDUPLICATION_WINDOW = timedelta(days=30)


@dataclass(frozen=True, slots=True)
class AttachmentProcessor:
    """Downloads, parses and indexes a chat's queued attachments."""

    database: Database
    fetcher: UrlFetcher
    parser: SandboxedParser
    download: Callable[[str], Awaitable[bytes]]
    """Downloads a Telegram file by id, or raises TransientFetchError."""
    budget: DocumentBudget

    async def process_next(self, chat_key: ChatKey) -> bool:
        """Process the chat's next queued attachment.

        Return False if there is none or a daily quota is used up. After a transient failure the attachment stays
        queued for a retry.
        """
        if not await self.budget.get_remaining_tokens() or not (claimed := await self._claim_next(chat_key)):
            return False
        attachment, attempt_number = claimed
        async with self.database.transaction() as tx:
            if await storage.skip_if_duplicate(tx, attachment, _DEDUPLICATION_WINDOW):
                return True
            await storage.record_read_attempt(tx, attachment)
        try:
            chunks = await self._fetch_chunks(attachment) if attempt_number <= MAX_ATTEMPTS else []
        except TransientFetchError:
            return True
        except UnreadableDocumentError:
            chunks = []
        await self._store_chunks(attachment, chunks[:MAX_CHUNKS_PER_ATTACHMENT])
        return True

    async def _claim_next(self, chat_key: ChatKey) -> tuple[Attachment, int] | None:
        """Claim a queued attachment within quota, new posts first; return it with its attempt number, or None."""
        async with self.database.transaction() as tx:
            for is_recent in (True, False):
                attachment_count, passage_count = await storage.count_recent_reads(tx, chat_key, fresh=is_recent)
                has_quota = attachment_count < MAX_ATTACHMENTS_PER_DAY and passage_count < MAX_PASSAGES_PER_DAY
                if has_quota and (
                    claimed := await storage.claim_attachment(
                        tx, chat_key, fresh=is_recent, retry_delay=_INITIAL_RETRY_DELAY
                    )
                ):
                    return claimed
        return None

    async def _fetch_chunks(self, attachment: Attachment) -> list[Chunk]:
        """Download and parse `attachment`, and return its chunks."""
        if attachment.file_id:
            file = RawFile(attachment.target, await self.download(attachment.file_id))
        else:
            file = await self.fetcher.fetch(parse_web_url(attachment.target))
        return (await self.parser.parse(replace(file, is_posted=True))).chunks

    async def _store_chunks(self, attachment: Attachment, chunks: Sequence[Chunk]) -> None:
        """Replace the passages of `attachment` with `chunks` and record the token usage, unless it was removed."""
        chat_key, message_id = attachment.chat_key, attachment.message_id
        async with self.database.transaction() as tx:
            await lock_chat(tx, chat_key)
            passage_ids = await allocate_passage_ids(tx, len(chunks))
            if not (posted := await storage.complete_attachment(tx, attachment, passage_ids)):
                return
            replaced_ids, sent_at, sender_id, topic = posted
            await remove_passages(tx, chat_key, replaced_ids)
            passages = [
                Passage(
                    id=passage_id,
                    burst=message_id,
                    message_ids=(message_id,),
                    sent_at=sent_at,
                    sender_id=sender_id,
                    topic=topic,
                    text=chunk.text,
                    is_evidence=True,
                    origin=Origin.ATTACHMENT,
                    label=chunk.label,
                    url=chunk.url,
                )
                for passage_id, chunk in zip(passage_ids, chunks, strict=True)
            ]
            await add_passages(tx, chat_key, passages)
        await self.budget.record_usage(chat_key, estimate_chunk_tokens(chunks))
