"""`backscroll feedback`: rated answers as questions for `backscroll eval`."""

import json

from backscroll.cli.commands.chats import resolve_chat
from backscroll.cli.output import print_notice, print_text
from backscroll.cli.wiring import open_database
from backscroll.core.masking.masks import mask_credentials
from backscroll.core.models.records import OPERATOR, get_message_number
from backscroll.core.settings import load_settings
from backscroll.storage.chats.chats import list_chats
from backscroll.storage.exchanges import RatedQuestion, list_rated_questions


async def print_feedback(chat_name: str | None, *, rejected: bool) -> None:
    """Print the upvoted questions, or with `rejected` the others, as JSON lines for `backscroll eval`."""
    async with open_database(load_settings()) as database:
        selected_chats = [await resolve_chat(database, chat_name)] if chat_name else None
        async with database.transaction() as tx:
            chats = selected_chats or await list_chats(tx, OPERATOR)
            questions = [question for chat in chats for question in await list_rated_questions(tx, OPERATOR, chat.key)]
    selected = [question for question in questions if (question.upvotes <= question.downvotes) == rejected]
    for question in selected:
        print_text(json.dumps(_serialize_case(question, rejected), ensure_ascii=False))
    print_notice(f"{len(selected)} of {len(questions)} rated answers.")


def _serialize_case(rated: RatedQuestion, rejected: bool) -> dict[str, object]:
    """Return `rated` as an evaluation case.

    A rejected answer gets null evidence, because an empty list would mean that the chat has no answer.
    """
    cited = [get_message_number(message_id) for message_id in rated.cited_message_ids]
    evidence = {"evidence": None, "rejected": cited} if rejected else {"evidence": cited}
    return {
        "chat": rated.chat_title,
        "question": mask_credentials(rated.question),
        **evidence,
        "up": rated.upvotes,
        "down": rated.downvotes,
    }
