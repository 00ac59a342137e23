"""The inputs that every retrieval stage shares."""

from collections.abc import Collection
from dataclasses import dataclass

from backscroll.core.models.answers import Question
from backscroll.core.models.records import Audience, Chat, PassageId
from backscroll.providers.stages import AnsweringModels
from backscroll.storage.db.database import Database, Transaction
from backscroll.storage.search.queries import ChatIndexReader, StoredPassage


@dataclass(frozen=True, slots=True)
class RetrievalContext:
    """A question, the audience that will see its answer, and the database and models to search with."""

    database: Database
    models: AnsweringModels
    audience: Audience
    question: Question

    @property
    def readable_chats(self) -> list[Chat]:
        """The question's chats that the audience may read."""
        return [chat for chat in self.question.chats if self.audience.can_read(chat.key)]

    def create_reader(self, tx: Transaction, chat: Chat) -> ChatIndexReader:
        """Return a reader of the index of `chat`, restricted to the audience."""
        return ChatIndexReader(tx, self.audience, chat.key)

    async def load_passages(
        self, reader: ChatIndexReader, passage_ids: Collection[PassageId]
    ) -> dict[PassageId, StoredPassage]:
        """Return the passages with `passage_ids` by id.

        The question's excluded message is skipped, and its own message is marked as not evidence.
        """
        passages = {}
        for passage in await reader.load_passages(self.models.embedder.name, passage_ids) if passage_ids else ():
            if self.question.excluded_message_id not in passage.message_ids:
                contains_question = self.question.message_id in passage.message_ids and passage.is_chat_message
                passages[passage.id] = passage._replace(is_evidence=False) if contains_question else passage
        return passages
